"""Expand a study into cells, run those that are not finished, and collect the tables."""
