"""Kernel formulas, and the config entries that list them."""
