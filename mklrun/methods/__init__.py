"""Ways to choose a kernel and fit it: the constraints, and the methods built on the same solver."""
