"""Kernels learned beyond linear combinations, a file for each paper. All use the fixed-kernel solver."""
