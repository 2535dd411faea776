"""Turn files and generators into a checked Dataset; split and encode it."""
