"""Kernel values: families, their expansion from a config, and the bank that solvers query."""
