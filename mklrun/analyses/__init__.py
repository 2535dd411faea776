"""Kernel studies that fit no predictor: k-means and two-sample tests."""
