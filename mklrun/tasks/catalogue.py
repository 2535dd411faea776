"""The tasks that a data set can have."""

from collections.abc import Mapping, Sequence
from typing import Any

from mklrun.tasks.classification import Classification
from mklrun.tasks.many_targets import ManyTargets
from mklrun.tasks.regression import Regression
from mklrun.tasks.survival import Survival
from mklrun.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Survival, ManyTargets)}


def task_from(plain: Mapping[str, Any]) -> Task:
    """The task that `Task.to_plain` gave this for."""
    return TASKS[plain["name"]](**{key: value for key, value in plain.items() if key != "name"})


def only_for(tasks: Sequence[str] | None) -> str:
    """Why a part that lists these tasks declines another."""
    return f"it is for {' or '.join(TASKS[name].audience for name in tasks or ())}"
