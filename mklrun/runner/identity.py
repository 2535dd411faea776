"""What a cell's numbers depend on, besides the columns that name it. A stored cell is reused only if all of it holds.

Options at their defaults are left out, so that a new option does not make stored cells stale. A default can therefore
never change, and a test holds each one fixed.
"""

import hashlib
import json
from typing import Any

from mklrun.base import Array
from mklrun.bounds.catalogue import BoundOptions
from mklrun.metrics import Error
from mklrun.model.spec import ModelSpec
from mklrun.runner.inputs import Inputs
from mklrun.tunable import CrossValidated

Identity = dict[str, str]


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:20]


def bounds_digest(options: BoundOptions, include: list[str] | None = None) -> str:
    """Only format 1 counted which bounds were included."""
    given = options.model_dump(exclude_defaults=True, exclude={"include"})
    return digest_of(given if include is None else given | {"include": include})


def split_identity(inputs: Inputs, rows: tuple[Array, ...], delta: float) -> Identity:
    config = inputs.config
    return {
        "data": inputs.data.digest[:20],
        "seed": str(config.seed),
        "preprocess": config.preprocess,
        "solver": f"{config.solver.backend} {config.solver.tol}",
        "bounds": bounds_digest(config.bounds),
        "delta": repr(delta),
        "approximation": digest_of(config.approximation and config.approximation.model_dump(exclude_defaults=True)),
        "split": hashlib.sha256(b"|".join(part.tobytes() for part in rows)).hexdigest()[:20],
    }


def model_identity(inputs: Inputs, spec: ModelSpec) -> Identity:
    tuned_cost = spec.C.model_dump() if isinstance(spec.C, CrossValidated) else None
    if isinstance(spec.lambda_, CrossValidated):
        tuned_cost = {"lambda": spec.lambda_.model_dump()}
    identity = {
        "model": digest_of([tuned_cost, spec.intercept, spec.balanced, spec.shared]),
        "constraints": digest_of(spec.method.options_for(spec.m)),
        "kernels": inputs.kernel_digests[spec.m - 1],
    }
    if spec.method.uses_loss and (options := spec.loss.model_dump(exclude_defaults=True)):
        identity["model"] += digest_of(options)
    if spec.calibrates:
        identity["probabilities"] = "calibrated"
    if tuned_kernels := spec.kernels.axes(spec.m):
        identity["kernels"] += digest_of([vars(axis) for axis in tuned_kernels])
    if (spec.unwrapped.axes or spec.method.sets_C) and not isinstance(spec.metric, Error):
        identity["metric"] = digest_of([spec.metric.name, spec.metric.identity()])
    return identity
