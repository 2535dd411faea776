"""Multiple kernel learning studies with certified fits and generalization bounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mklrun.base import InputError
    from mklrun.estimators import MKLClassifier, MKLRegressor, MKLSurvival
    from mklrun.stored import load_model, load_run
    from mklrun.study import run_study

__all__ = ["InputError", "MKLClassifier", "MKLRegressor", "MKLSurvival", "load_model", "load_run", "run_study"]

_HOMES = {
    "InputError": "base",
    "MKLClassifier": "estimators",
    "MKLRegressor": "estimators",
    "MKLSurvival": "estimators",
    "load_model": "stored",
    "load_run": "stored",
    "run_study": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mklrun' has no attribute {name!r}")
    return getattr(import_module(f"mklrun.{_HOMES[name]}"), name)
