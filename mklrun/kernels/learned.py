"""Kernels that methods build for themselves. A config cannot list them, but a saved model can hold them."""

from mklrun.kernels.families import Family

LEARNED_FAMILIES: tuple[type[Family], ...] = ()
