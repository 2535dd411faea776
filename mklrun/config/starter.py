"""A commented config to start from."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mklrun.config.survey import Survey, survey
from mklrun.io.options import ReadOptions
from mklrun.methods.baselines.simple import NearestNeighbours
from mklrun.methods.marginal_likelihood import MarginalLikelihood
from mklrun.tasks.classification import Classification
from mklrun.tasks.task import Task

TEMPLATE = """\
# Run it with `mklrun fit FILE`, or `mklrun sweep FILE --kernels 1..{m}`. `mklrun check FILE` shows the plan.
{notes}datasets:
{dataset}
preprocess: standardize                   # or a list: [log_cpm, {{type: most_variable, count: 500}}, standardize]
split: {{test_fraction: 0.2, repeats: 5}}   # or {{folds: 5}}, or {{train_size: 100}}
kernels:
{kernels}
constraints: [{constraints}]
model: {{loss: {loss}, C: auto}}             # tuned inside the training rows; or a number, such as 1
# baselines: [{baselines}]
"""
NUMERIC = [
    "{type: linear}",
    "{type: polynomial, degree: 2}",
    "{type: rbf, gamma: median, multiplier: [0.25, 1, 4]}   # a kernel for each multiple of the median width",
]
EACH_VIEW = ["{type: linear, features: each_view}", "{type: rbf, features: each_view}"]
STRINGS = "{{type: spectrum, k: [1, 2, 3, 4, 5]{}}}   # counts of runs of k characters; `unit: word` counts words"
MOST_LISTED = 8
MOST_ROWS_FOR_EVIDENCE = 4000  # it factorises n×n matrices, in time that grows as n³
REMARKS = {
    "join": "some samples lack a view or kernel: outer keeps them, and inner leaves them out",
    "groups": "tests on new ones; `false` tests on other rows of known ones",
}
GUESSES = {
    "task": "a guess: whole numbers can be classification or regression",
    "label": "a guess: correct it here, or run init with --label",
}


def starter(
    paths: Sequence[Path],
    options: ReadOptions,
    label: str | None = None,
    id: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    positive: Sequence[str] = (),
) -> str:
    """The text of a config for these files, or for a bundled set if there are none."""
    if not paths:
        dataset = "  - breast_cancer   # or {path: mine.csv, label: diagnosis}"
        return TEMPLATE.format(
            m=5, notes="", dataset=dataset, kernels=_listed(NUMERIC), **_methods(Classification(), 0)
        )
    surveyed = survey(paths, options, label, id, drop, keep, positive)
    remarks = REMARKS | {key: GUESSES[key] for key in surveyed.guesses}
    lines = []
    for key, value in surveyed.keys.items():
        if key == "views":
            lines += ["views:", *(f"  {_flow(view)}: {_flow(file)}" for view, file in value.items())]
        else:
            lines.append(f"{key}: {_flow(value)}" + (f"   # {remarks[key]}" if key in remarks else ""))
        if key == "label" and surveyed.unused:
            lines += _how_to_use(surveyed)
    notes = [surveyed.data.describe(), *surveyed.data.warnings]
    kernels, m = _kernels(surveyed)
    return TEMPLATE.format(
        m=m,
        notes="".join(f"# {' '.join(filter(str.isprintable, note.split()))}\n" for note in notes),
        dataset="  - " + "\n    ".join(lines),
        kernels=_listed(kernels),
        **_methods(surveyed.data.task, len(surveyed.data)),
    )


def _methods(task: Task, rows: int) -> dict[str, str]:
    """The loss, the constraints and the baselines to suggest."""
    has_evidence = task.takes(MarginalLikelihood()) and rows <= MOST_ROWS_FOR_EVIDENCE
    solved = [] if task.has_many_targets else ["simplex", "{type: lp, p: 2}"]  # they would take each target alone
    baselines = "majority" if task.has_many_targets else "knn, rbf_svm" if task.takes(NearestNeighbours()) else "linear"
    constraints = ", ".join(["uniform", *["evidence"] * has_evidence, *solved])
    return {"loss": task.default_loss, "constraints": constraints, "baselines": baselines}


def _how_to_use(surveyed: Survey) -> list[str]:
    """Comment lines on the other columns of the label's file."""
    shown = ", ".join(map(_flow, surveyed.unused[:MOST_LISTED]))
    more = f" and {len(surveyed.unused) - MOST_LISTED:,} more" if len(surveyed.unused) > MOST_LISTED else ""
    return [
        f"# These columns of its file are no features: {shown}{more}.",
        "# `features: [COLUMN, ...]` predicts from them too.",
        "# `confounds: [COLUMN, ...]` removes the effect of such columns as age or site from the kernels.",
        "# `{type: interaction, of: [A, B]}` multiplies the kernels that have those names."
        if "groups" in surveyed.keys
        else "# `groups: COLUMN` keeps the rows that share a value, such as a site, on one side of each split.",
    ]


def _kernels(surveyed: Survey) -> tuple[list[str], int]:
    """The entries, and how many kernels they make."""
    features = surveyed.data.features
    numeric = features.names("number", "category")
    views = len({name.partition(".")[0] for name in numeric}) if surveyed.has_views else 0
    entries, m = (list(EACH_VIEW), 2 * views) if views else (list(NUMERIC), 5) if numeric else ([], 0)
    for column in features.names("text"):
        entries.append(STRINGS.format(f", column: {_flow(column)}" if "views" in surveyed.keys else ""))
        m += 5
    for file in surveyed.kernels:
        keys = {"type": "precomputed", "path": file.spec.path} | ({"distance": True} if file.spec.distance else {})
        entries.append(_flow(keys | ({"key": file.spec.key} if file.spec.key else {})))
        m += len(file.keys)
    return entries, m


def _listed(entries: list[str]) -> str:
    return "\n".join(f"  - {entry}" for entry in entries)


def _flow(value: Any) -> str:
    """YAML on one line. Text that is more than a word is quoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w.]*", value) and value.lower() != "null":
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
