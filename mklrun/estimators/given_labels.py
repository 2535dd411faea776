"""An estimator's y, as its task codes it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from mklrun.base import Array, InputError
from mklrun.tasks.survival import event_code

SURVIVAL_FORM = "a structured array or a DataFrame of two columns: the event (True or 1, False or 0) and the time"


def _refuse_survival(y: Any) -> None:
    if getattr(getattr(y, "dtype", None), "names", None):
        raise InputError("y has named fields, as a survival target does. Use MKLSurvival, or give one of the fields.")


def as_classes(y: Any) -> Array:
    """(n,), as it was given."""
    _refuse_survival(y)
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def as_quantities(y: Any, takes_many: bool) -> Array:
    """(n,), or (n, targets) if there are several. Where only one is taken, scikit-learn warns of a column."""
    _refuse_survival(y)
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return column_or_1d(y, warn=not takes_many) if y.shape[1:] == (1,) else y


def as_survival(y: Any) -> Array:
    """(n, 2): the time, and 1 for an event."""
    names = list(y.columns if hasattr(y, "columns") else np.asarray(y).dtype.names or ())
    if len(names) != 2:
        raise InputError(f"y must be {SURVIVAL_FORM}.")
    names.sort(key=lambda name: not np.isin(np.asarray(y[name]), (0, 1)).all())  # the time may come first
    events, times = (np.asarray(y[name]) for name in names)
    if event_code("1", str(names[0])) is None:
        raise InputError(f"y: in {names[0]!r}, 1 may mean no event. Name the column `event`, with 1 for an event.")
    if not np.isin(events, (0, 1)).all():
        raise InputError(f"y: {names[0]!r} holds more than 0 and 1, and y must be {SURVIVAL_FORM}.")
    times = column_or_1d(check_array(times, ensure_2d=False, dtype=np.float64, input_name="y"))
    if (times < 0).any():
        raise InputError(f"y: {names[1]!r} is negative in row {(times < 0).argmax()}. A time is 0 or more.")
    return np.column_stack([times, events.astype(float)])
