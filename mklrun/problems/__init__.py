"""What is solved: losses, sets of kernel weights, and the duality gap that judges every answer."""
