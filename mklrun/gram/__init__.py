"""Kernel values on given rows: the bank, how it stores them, and their Nyström approximation."""
