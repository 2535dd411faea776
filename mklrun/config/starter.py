"""A commented config to start from."""

import json
from pathlib import Path

from mklrun.base import InputError
from mklrun.data.dataset import load_dataset
from mklrun.data.formats import read_table
from mklrun.data.labels import decide_task
from mklrun.data.spec import DataSpec, ReadOptions

TEMPLATE = """\
# Run it with `mklrun fit FILE`, or `mklrun sweep FILE --kernels 1..{m}`. `mklrun check FILE` shows the plan.
{notes}datasets:
{dataset}
preprocess: standardize                   # none | standardize | minmax
split: {{test_fraction: 0.2, repeats: 5}}   # or {{folds: 5}}, or {{train_size: 100}}
kernels:
{kernels}
constraints: [uniform, simplex, {{type: lp, p: 2}}]
model: {{loss: {loss}, C: 1}}                # C: {{cv: [0.1, 1, 10]}} chooses it by cross-validation
# baselines: [knn, rbf_svm]
"""
NUMERIC = """\
  - {type: linear}
  - {type: polynomial, degree: 2}
  - {type: rbf, gamma: median, multiplier: [0.25, 1, 4]}   # a kernel for each multiple of the median width"""
STRINGS = "  - {type: spectrum, k: [1, 2, 3, 4, 5]}   # counts of runs of k characters; `unit: word` counts words"


def starter(path: Path | None, options: ReadOptions, label: str | None = None) -> str:
    if path is None:
        return TEMPLATE.format(
            m=5,
            notes="",
            dataset="  - breast_cancer   # or {path: mine.csv, label: diagnosis}",
            kernels=NUMERIC,
            loss="hinge",
        )
    table = read_table(path, options, [label] if label else [])
    label = table.find(label, "--label") if label else table.label or list(table.columns)[-1]
    try:
        task, remark = decide_task(table, table.find(label, "--label")), ""
    except InputError:
        task = "classification" if len(set(table.words(label))) <= 20 else "regression"
        remark = "   # a guess: whole numbers can be classification or regression"
    others = [name for name in table.columns if name != label]
    wordy = [
        name for name in others if table.parse(name)[1].mean() > 0.5 and 2 * len(set(table.words(name))) > len(table)
    ]
    text = wordy if wordy == others else []
    given = options.model_dump(exclude_defaults=True) | {"label": label}
    given |= {"text": text} if text else {"drop": wordy} if wordy else {}
    data = load_dataset(DataSpec(path=str(path), task=task, **given))
    lines = [
        f"  - path: {_quoted(str(path.resolve()))}",
        *(f"    {key}: {_quoted(value)}" for key, value in given.items()),
    ]
    notes = "".join(
        f"# {' '.join(filter(str.isprintable, note.split()))}\n" for note in (data.describe(), *data.warnings)
    )
    dataset = "\n".join([*lines, f"    task: {task}{remark}"])
    loss = "squared" if task == "regression" else "hinge"
    return TEMPLATE.format(m=5, notes=notes, dataset=dataset, kernels=STRINGS if text else NUMERIC, loss=loss)


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
