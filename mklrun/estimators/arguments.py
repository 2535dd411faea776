"""An estimator's arguments, checked as the same keys of a config are."""

import copy
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from mklrun.base import InputError, Spec
from mklrun.base.validation import plain_data, validated
from mklrun.extend.loading import check_extension, load_extensions
from mklrun.gram.nystrom import Approximation
from mklrun.kernels.custom import FunctionKernel, Kernel
from mklrun.kernels.entries import Entries
from mklrun.kernels.kernel import Normalization
from mklrun.methods.catalogue import AnyMethod
from mklrun.model.options import ModelOptions
from mklrun.solvers.dispatch import SolverOptions

MODEL_KEYS = ("loss", "epsilon", "probability", "intercept", "class_weight", "multiclass", "targets")
SOLVER_KEYS = ("backend", "tol", "memory", "threads", "time_limit", "node_limit")


class Arguments(Spec):
    """An estimator's parameters, grouped as a config groups them."""

    kernels: Entries
    constraint: AnyMethod
    normalize: Normalization
    random_state: Annotated[int, Field(ge=0)]
    model: ModelOptions
    solver: SolverOptions
    approximation: Approximation | None

    @classmethod
    def of(cls, estimator: str, given: Mapping[str, Any], kernels: Any) -> "Arguments":
        """`given` are the estimator's parameters, and `kernels` stands for its own."""
        model = {key: given[key] for key in MODEL_KEYS if key in given}
        model |= {"class_weight": None} if isinstance(given.get("class_weight"), Mapping) else {}
        model |= {"C": given["C"]} if given["reg_lambda"] is None else {"lambda": given["reg_lambda"]}
        classes: dict[str, type[Kernel]] = {}
        listed = kernels if isinstance(kernels, list | tuple) else [kernels]
        keys = {
            "kernels": [_as_entry(kernel, classes) for kernel in listed],
            "constraint": given["constraint"],
            "normalize": given["normalize"] or "variance",
            "random_state": _seed(given["random_state"]),
            "model": model,
            "solver": {key: given[key] for key in SOLVER_KEYS},
            "approximation": given["approximation"],
        }
        return validated(cls, plain_data(keys), lambda _: estimator, (*_installed(), *classes.values()))


@cache
def _installed() -> tuple[type, ...]:
    return load_extensions()


def _as_entry(given: Any, classes: dict[str, type[Kernel]]) -> Any:
    """A function, a Kernel or its class, alone or as the `type` of a dict, as plain data. Its class joins `classes`."""
    options = dict(given) if isinstance(given, Mapping) else {"type": given}
    kernel = options.get("type")
    if isinstance(kernel, Kernel):
        options = {key: getattr(kernel, key) for key in kernel.model_fields_set} | options
        kernel = type(kernel)
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        check_extension(kernel, "kernels")
        if classes.setdefault(kernel.key(), kernel) is not kernel:
            raise InputError(f"kernels: two classes have the `type` {kernel.key()!r}. Rename one.")
        return options | {"type": kernel.key()}
    if callable(kernel):
        classes["function"] = FunctionKernel
        # A copy, so that changing the caller's kernel object does not change a fitted model.
        return options | {"type": "function", "function": copy.deepcopy(kernel)}
    return given


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return random_state or 0
