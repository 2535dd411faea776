"""All that a cell's numbers depend on, with every default filled in. A stored cell is reused only if it all holds."""

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Any

from mklrun.base import Array, Spec
from mklrun.base.tunable import CrossValidated
from mklrun.gram.learning import ALL_PAIRS
from mklrun.kernels.custom import Custom
from mklrun.kernels.families import InnerProduct
from mklrun.kernels.recipes import Recipe
from mklrun.model.spec import ModelSpec
from mklrun.model.tuning import fold_count
from mklrun.preprocess.catalogue import Preprocessing, Steps
from mklrun.runner.inputs import Inputs

Resolved = dict[str, Any]  # plain JSON, by the part of the config that it comes from
FIT_REVISION = 1  # raise it when a change to what all fits share changes their numbers


def digest_of(content: Any) -> str:
    """A short digest of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:20]


def rows_digest(rows: tuple[Array, ...]) -> str:
    """A short digest of the parts of a split."""
    return hashlib.sha256(b"|".join(part.tobytes() for part in rows)).hexdigest()[:20]


def resolved_study(inputs: Inputs, delta: float) -> Resolved:
    """The part that all cells of a data set share."""
    config = inputs.config
    study = {
        "data": inputs.data.digest[:20],
        "seed": config.seed,
        "preprocess": resolved_steps(config.steps),
        "solver": {"backend": config.solver.backend, "tol": config.solver.tol},
        "bounds": config.bounds.model_dump(exclude={"include", "margin"}),
        "delta": delta,
        "approximation": config.approximation and config.approximation.model_dump(),
    }
    return _plain(study | ({"positive": "none"} if inputs.task.lacks_positive else {}))


def resolved_steps(steps: Preprocessing) -> Any:
    """Each step with all its options. One that has none, and is the only one, goes by its name."""

    def spelt(listed: Steps) -> list[Any]:
        return [[step.name, step.model_dump()] for step in listed]

    if not steps.of_views and len(steps.usual) == 1 and not type(steps.usual[0]).model_fields:
        return steps.usual[0].name
    return [spelt(steps.usual), {view: spelt(listed) for view, listed in steps.of_views}]


def resolved_model(inputs: Inputs, spec: ModelSpec, kernels: "KernelPrefixes", n: int) -> Resolved:
    """The part that a model has on every split of about n training rows."""
    model = {
        "loss": {"type": spec.loss.name, **spec.loss.model_dump()} if spec.method.uses_loss else None,
        "C": _strength(spec.C),
        "lambda": _strength(spec.lambda_),
        "intercept": spec.intercept,
        "balanced": spec.balanced,
        "shared": spec.shared or len(inputs.task.output_columns()) == 1,
    }
    tuned_kernels = {axis.name: axis.values for axis in spec.kernels.axes(spec.m)}
    resolved = {
        "kernels": {"m": spec.m, "digest": kernels.digests[spec.m - 1], "tuned": tuned_kernels},
        "constraints": spec.method.options_for(spec.m),
        "model": model,
        "folds": fold_count(spec.unwrapped) if spec.unwrapped.axes or spec.calibrates else None,
        "probabilities": spec.calibrates,
        "metric": [spec.metric.name, spec.metric.identity()] if tunes(spec) else None,
        "revisions": revisions(inputs, spec) | kernels.revisions_on(spec.m, n),
    }
    return _plain(resolved)


def tunes(spec: ModelSpec) -> bool:
    """Whether the fit chooses anything by the study's metric."""
    return bool(spec.unwrapped.axes or spec.method.sets_C)


def revisions(inputs: Inputs, spec: ModelSpec) -> dict[str, int]:
    """The revision of each piece of code that the fit runs, besides its kernels."""
    parts: dict[str, Spec] = {f"the method {spec.method.type}": spec.method}
    parts[f"the method {spec.unwrapped.method.type}"] = spec.unwrapped.method
    if spec.method.uses_loss:
        parts[f"the loss {spec.loss.name}"] = spec.loss
    method, weighted = spec.unwrapped.method, inputs.data.weights is not None
    has_units = weighted or spec.loss.cost_unit(2.0) != 1
    corrected = {
        "fits on rows that lack a view": inputs.absent and spec.views_read(inputs.data.features) & inputs.absent.keys(),
        "probabilities under row weights": weighted and spec.calibrates,
        f"the unit of `{method.relative_option}`": has_units and method.follows_units,
        "tuning over groups": spec.metric.relative_to_rows and inputs.data.groups is not None and tunes(spec),
    }
    shared = {f"the step {step.name}": step._revision for step in spec.preprocess}
    shared[f"the task {spec.task.name}"] = spec.task._revision
    revised = {name: number for name, number in shared.items() if number > 1} | _second(corrected)
    return {"fitting": FIT_REVISION} | {name: part._revision for name, part in parts.items()} | revised


def _second(corrected: dict[str, Any]) -> dict[str, int]:
    """Corrections that change some fits only, so that the others stay valid."""
    return {name: 2 for name, applies in corrected.items() if applies}


class KernelPrefixes:
    """Item m - 1 of each list stands for the first m kernels. A file counts by its contents, and not by its path."""

    def __init__(self, inputs: Inputs, most: int | None = None) -> None:
        recipes = inputs.recipes[:most]
        self.digests: list[str] = []
        self.revisions: list[dict[str, int]] = []
        in_blocks = (r.normalize == "variance" and not isinstance(r.family, InnerProduct) for r in recipes)
        self._first_in_blocks = next((t for t, is_in_blocks in enumerate(in_blocks) if is_in_blocks), math.inf)
        running, revisions = hashlib.sha256(), dict[str, int]()
        for recipe in recipes:
            running.update(json.dumps(_resolved_kernel(recipe, inputs), sort_keys=True).encode())
            for family in (part.family for part in (recipe, *recipe.factors)):
                if (name := f"the kernel {family.type}") not in revisions:
                    revisions = revisions | {name: family._revision}
            self.digests.append(running.hexdigest()[:20])
            self.revisions.append(revisions)

    def revisions_on(self, m: int, n: int) -> dict[str, int]:
        """Those of the first m kernels, when they are learned on n rows."""
        in_blocks = n > ALL_PAIRS and m > self._first_in_blocks
        return self.revisions[m - 1] | _second({"the variance of many rows": in_blocks})


def _resolved_kernel(recipe: Recipe, inputs: Inputs) -> list[Any]:
    family, options = recipe.family, recipe.family.model_dump()
    if "path" in options:
        options["path"] = inputs.matrices[options["path"]].digest
    code = family.kernel.identity() if isinstance(family, Custom) else ""
    kernel = [options, code, recipe.features, recipe.normalize, recipe.label, recipe.set_name]
    kernel += ["centred"] if recipe.center else []
    return kernel + [_resolved_kernel(factor, inputs) for factor in recipe.factors]


def clustering_fingerprint(studied: Iterable[Inputs]) -> str:
    """A digest of all that the clusters of these data sets depend on."""
    parts = []
    for inputs in studied:
        options = inputs.config.model_dump(include={"seed", "preprocess", "cluster", "approximation"})
        options["preprocess"] = resolved_steps(inputs.config.steps)
        kernels, revised = KernelPrefixes(inputs).digests[-1], clustering_revisions(inputs)
        parts.append([inputs.data.name, inputs.data.digest, inputs.varied, kernels, options, revised])
    return digest_of(parts)


def clustering_revisions(inputs: Inputs) -> dict[str, int]:
    """The revision of each piece of code that clustering the data set runs."""
    centred = not inputs.absent.keys().isdisjoint(recipe.view for recipe in inputs.recipes)
    clustering = {"clustering": inputs.config.cluster._revision, "kernels on absent views": 1 + centred}
    return KernelPrefixes(inputs).revisions_on(len(inputs.recipes), len(inputs.data)) | clustering


def all_revisions(cells: Iterable[Resolved]) -> dict[str, int]:
    """Those of every piece of code that the cells run."""
    return dict(sorted({name: number for cell in cells for name, number in cell["revisions"].items()}.items()))


def _strength(value: float | str | CrossValidated | None) -> Any:
    return {"cv": value.cv} if isinstance(value, CrossValidated) else value


def _plain(node: Any) -> Any:
    """JSON in which equal settings have one spelling. The folds of a `{cv: [...]}` are listed once, elsewhere."""
    if isinstance(node, dict):
        return {key: _plain(inner) for key, inner in node.items() if not (key == "folds" and "cv" in node)}
    if isinstance(node, list | tuple):
        return list(map(_plain, node))
    if isinstance(node, float):
        return str(node) if not math.isfinite(node) else int(node) if node.is_integer() and node < 1e15 else node
    return node
