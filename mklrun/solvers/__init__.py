"""Problem in, certified Solution out."""
