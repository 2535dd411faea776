"""Generalization bounds: a fit in, a value with its standing or the unmet assumption out."""
