"""The report's tables as plain text. The screen, the page, LaTeX and Markdown each draw and escape them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mklrun.report import text
from mklrun.report.study import Study
from mklrun.report.summary import CEILINGS, PROBLEMS, at_largest_m, bound_names, chosen_m, groups

Row = dict[str, Any]
MEANINGS = {
    "certified": "holds with probability 1-δ in each split",
    "plug-in": "the published formula at the fitted model, not a guarantee",
    "estimate": "an estimate of the error, not a guarantee",
    "rate only": "no constant is published",
}
MOST_REMEDIES = 4
SCORES = {"balanced_accuracy": "balanced accuracy", "roc_auc": "AUC", "tp_at_1fp": "TP at 1% FP", "r2": "R²"}


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    subheading: str = ""
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    title: str
    keys: Sequence[Column]  # these name a row, and are repeated when a wide table is drawn in parts
    values: Sequence[Column]
    notes: Sequence[str] = ()

    @property
    def columns(self) -> list[Column]:
        return [*self.keys, *self.values]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def parts(self, widths: Sequence[int], room: int) -> list["Table"]:
        """Split by columns, given the width of each value column and the room beside the keys."""
        parts: list[list[Column]] = []
        left = 0
        for column, width in zip(self.values, widths, strict=True):
            if width > left:
                parts.append([])
                left = room
            parts[-1].append(column)
            left -= width
        return [replace(self, values=part, notes=self.notes if part is parts[-1] else ()) for part in parts]


def _table(title: str, keys: Sequence[Column], values: Sequence[Column], notes: Sequence[str] = ()) -> list[Table]:
    """A list of one table, or of none if it would be empty."""
    filled = [column for column in values if any(column.cells)]
    return [Table(title, keys, filled, notes)] if filled else []


def _keys(frame: pd.DataFrame, *names: str) -> list[Column]:
    return [
        Column("data set" if name == "dataset" else name, [text.value(v) for v in frame[name]], numeric=name == "m")
        for name in names
    ]


def _words(heading: str, cells: Any) -> Column:
    return Column(heading, ["" if pd.isna(cell) else str(cell) for cell in cells], numeric=False)


def _shown(study: Study, dataset: str) -> pd.DataFrame:
    rows = study.rows(dataset)
    return pd.concat(group[group["m"].isin(chosen_m(group["m"]))] for _, group in groups(rows, study.varied))


def _figure(row: Row, name: str) -> str:
    mean = row.get(f"{name}_mean", float("nan"))
    rate = row["task"] != "regression" and (name.endswith("_error") or (name.startswith("bound_") and mean < 1))
    cell = text.mean_and_spread(mean, row.get(f"{name}_std", 0), fraction=rate or name in SCORES)
    if name == "train_error" and not row["splits_ok"]:
        return _problem(row)
    return f"{cell} [{count}]" if (count := _partial_count(row, name)) else cell


def _partial_count(row: Row, name: str) -> int:
    """How many splits a mean is over, if that is some and not all. Else 0."""
    count: Any = row.get(f"{name}_splits", row["splits_ok"])
    return count if pd.notna(row.get(f"{name}_mean")) and count < row["splits"] else 0


def _problem(row: Row) -> str:
    return ", ".join(status for status in PROBLEMS if row[f"splits_{status}"])


def _partial_note(rows: Sequence[Row], names: Collection[str]) -> list[str]:
    if any(_partial_count(row, name) for row in rows for name in names):
        return ["[k]: over only the k splits that have a converged value."]
    return []


def _over(rows: pd.DataFrame) -> str:
    low, high = rows["splits"].min(), rows["splits"].max()
    return "one split" if high == 1 else f"mean ± s.d. over {high if low == high else f'{low} to {high}'} splits"


def fit_table(study: Study, dataset: str) -> list[Table]:
    shown = _shown(study, dataset)
    rows = shown.to_dict("records")
    error = "MSE" if rows[0]["task"] == "regression" else "error"
    headings = {"train_error": ("training", error), "test_error": ("test", error), "aKa": (text.AKA, "")}
    headings |= {name: (title, "ceiling") for name, title in CEILINGS.items()}
    values = [Column(top, [_figure(row, name) for row in rows], low) for name, (top, low) in headings.items()]
    notes = _partial_note(rows, headings)
    sharing = {"shared": "one θ is shared by all classes", "per_class": "each class has its own θ"}
    if kinds := [words for kind, words in sharing.items() if (shown["multiclass"] == kind).any()]:
        notes.append(f"More than two classes: {', or '.join(kinds)}; {text.AKA} is summed over the binary problems.")
    return _table(f"{dataset}: {_over(shown)}", _keys(shown, *study.varied, "method", "m"), values, notes)


def score_table(study: Study, dataset: str) -> list[Table]:
    shown = _shown(study, dataset)
    rows = shown.to_dict("records")
    headings = SCORES | {name: name for name in study.extensions("metric")} | {"n_kernels_used": "kernels used"}
    values = [Column(heading, [_figure(row, name) for row in rows]) for name, heading in headings.items()]
    keys = _keys(shown, *study.varied, "method", "m")
    return _table(f"{dataset}: other test scores, {_over(shown)}", keys, values, _partial_note(rows, headings))


def bound_table(study: Study, dataset: str, main_only: bool = False) -> list[Table]:
    shown = _shown(study, dataset)
    names = bound_names(shown, study.main_bounds if main_only else None)
    shown = shown[shown[[f"bound_{name}_mean" for name in names]].notna().any(axis=1)]
    rows = shown.to_dict("records")
    values, seen, any_vacuous = [], set(), False
    for name in names:
        standings = [row.get(f"bound_{name}_standing") for row in rows]
        kinds = {standing for standing in standings if isinstance(standing, str)}
        cells = []
        for row, standing in zip(rows, standings, strict=True):
            cell = _figure(row, f"bound_{name}")
            vacuous = row["task"] != "regression" and row[f"bound_{name}_mean"] >= 1
            any_vacuous |= vacuous
            cells.append(cell + " *" * vacuous + (f" ({standing})" if cell and len(kinds) > 1 else ""))
        values.append(Column(name, cells, "".join(kinds) if len(kinds) < 2 else "(see cell)"))
        seen |= kinds
    notes = [f"{standing}: {meaning}." for standing, meaning in MEANINGS.items() if standing in seen]
    notes += ["*: vacuous (1 or more)."] if any_vacuous else []
    keys = _keys(shown, *study.varied, "method", "m")
    notes += _partial_note(rows, [f"bound_{name}" for name in names]) + _remedies(study, dataset, names)
    return _table(f"{dataset}: bounds on the expected error", keys, values, notes)


def _remedies(study: Study, dataset: str, shown: Sequence[str]) -> list[str]:
    """What would certify the plug-in bounds."""
    bounds = study.run.bounds
    if "remedy" not in bounds:  # format 1
        return []
    bounds = bounds[(bounds["dataset"] == dataset) & (bounds["standing"] == "plug-in")]
    notes = []
    for values, rows in list(groups(bounds.dropna(subset="remedy"), ["remedy"]))[:MOST_REMEDIES]:
        methods = rows["constraint"].unique()
        every = bounds.loc[bounds["bound"].isin(rows["bound"]), "remedy"].nunique() == 1
        which = text.listed(list(rows["bound"].unique())) + ("" if every else f" for {text.listed(list(methods))}")
        notes.append(f"To certify {which}: {values['remedy']}.")
    if never := [name for name in shown if name in set(bounds["bound"]) - set(bounds.dropna(subset="remedy")["bound"])]:
        notes.append(f"No setting certifies {text.listed(never)}; compression and moment_certified can be.")
    return notes


def overview_table(study: Study) -> list[Table]:
    """The table of a paper: a row for each data set and a column for each method."""
    last, point = at_largest_m(study.summary, study.varied), ["dataset", *study.varied, "m"]
    verdicts = study.tests("nadeau_bengio")

    def key(row: Row) -> tuple[str, ...]:
        return tuple(text.value(row[name]) for name in point)

    marks: dict[tuple[str, ...], set[str]] = {}
    for row in verdicts.to_dict("records"):
        marks.setdefault((*key(row), row["method"]), set()).add({"better": " ↓", "worse": " ↑"}.get(row["verdict"], ""))
    cells = {}
    for row in last.to_dict("records"):
        mark = marks.get(place := (*key(row), row["method"]), set())
        cell = _figure(row, "test_error") if row["splits_ok"] else _problem(row)
        cells[place] = cell + ("".join(mark) if len(mark) == 1 else "")
    points = last.drop_duplicates(point)
    values = [
        Column(method, [cells.get((*key(row), method), "") for row in points.to_dict("records")])
        for method in last["method"].unique()
    ]
    notes = ["Mean squared error for regression."] * bool((last["task"] == "regression").any())
    if len(verdicts):
        notes.append("↓ lower, ↑ higher than uniform (Nadeau-Bengio test with Holm's correction, 5% level).")
    notes += _partial_note(last.to_dict("records"), ["test_error"])
    return _table(f"Test error, {_over(last)}", _keys(points, *point), values, notes)


def _intervals(frame: pd.DataFrame, show: Any) -> Column:
    pairs = zip(frame["low"], frame["high"], strict=True)
    return Column("95% interval", ["" if pd.isna(low) else f"{show(low)} to {show(high)}" for low, high in pairs])


def comparison_table(study: Study, dataset: str) -> list[Table]:
    rows = study.tests("nadeau_bengio")
    rows = at_largest_m(rows[rows["dataset"] == dataset], study.varied)
    values = [
        _words("against", rows["reference"]),
        Column("difference", [text.signed(x) for x in rows["difference"]]),
        _intervals(rows, text.signed),
        Column("p (Holm)", [text.p_value(p) for p in rows["p_holm"]]),
        _words("verdict", rows["verdict"]),
        _words("note", rows["note"]),
    ]
    notes = ["Paired by split, with the Nadeau-Bengio variance. Intervals are not corrected for multiple comparisons."]
    return _table(
        f"{dataset}: test error minus that of uniform", _keys(rows, *study.varied, "method", "m"), values, notes
    )


def across_tables(study: Study) -> list[Table]:
    rows, ranks = study.tests("wilcoxon"), study.tests("rank")
    values = [
        _words("against", rows["reference"]),
        Column("lower / tied / higher", [f"{r.wins} / {r.ties} / {r.losses}" for r in rows.itertuples()]),
        Column("median change", [f"{x:+.1%}" for x in rows["difference"]]),
        Column("p (Holm)", [text.p_value(p) for p in rows["p_holm"]]),
        _words("verdict", rows["verdict"]),
    ]
    notes = ["Wilcoxon's signed-rank test on each data set's difference in test error, divided by the mean of the two."]
    ranking = [Column("mean rank", [f"{x:.2f}" for x in ranks["mean_rank"]]), _words("data sets", ranks["pairs"])]
    return [
        *_table("Across data sets", _keys(rows, *study.varied, "method"), values, notes),
        *_table("Ranks by test error (1 is best)", _keys(ranks, *study.varied, "method"), ranking),
    ]


def exponent_table(study: Study, dataset: str) -> list[Table]:
    rows = study.exponents[study.exponents["dataset"] == dataset]
    values = [
        Column("exponent", [f"{x:z.2f}" for x in rows["exponent"]]),
        _intervals(rows, "{:z.2f}".format),
        Column("m", [f"{r.m_min} to {r.m_max}" for r in rows.itertuples()]),
        Column("R²", ["" if pd.isna(x) else f"{x:.2f}" for x in rows["r2"]]),
    ]
    notes = [f"The interval covers {covers}." for covers in rows["interval_covers"].unique()]
    return _table(f"{dataset}: exponent of {text.AKA} against m", _keys(rows, *study.varied, "method"), values, notes)


def problem_table(study: Study) -> list[Table]:
    """A row for each method and status, so that a long sweep does not give a row for each cell."""
    keys = ["dataset", *study.varied, "method", "status"]
    rows = [
        values | {"cells": len(group), "m": _ranges(group["m"]), "reason": _reasons(group["message"])}
        for values, group in groups(study.cells[study.cells["status"] != "ok"], keys)
    ]
    frame = pd.DataFrame(rows, columns=[*keys, "cells", "m", "reason"])
    values = [_words(name, frame[name]) for name in ("cells", "m", "reason")]
    return _table("Cells left out of the means", _keys(frame, *keys), values)


def _ranges(values: pd.Series) -> str:
    ordered = pd.Series(sorted(set(values)))
    runs = ordered.groupby(ordered - ordered.index).agg(["min", "max"]).itertuples(index=False)
    return text.listed([str(low) if low == high else f"{low}..{high}" for low, high in runs])


def _reasons(messages: pd.Series, most: int = 2) -> str:
    distinct = list(messages.dropna().unique())
    return " | ".join(distinct[:most]) + (f" | {len(distinct) - most} more in results.csv" * (len(distinct) > most))


def empty_bound_table(study: Study, dataset: str) -> list[Table]:
    bounds = study.run.bounds
    empty = bounds[(bounds["dataset"] == dataset) & bounds["value"].isna()].dropna(subset="note")
    rows = [
        values | {"methods": text.listed(list(group["constraint"].unique())), "reason": _reasons(group["note"], 3)}
        for values, group in groups(empty, ["bound"])
    ]
    frame = pd.DataFrame(rows, columns=["bound", "methods", "reason"])
    values = [_words(name, frame[name]) for name in ("methods", "reason")]
    return _table(f"{dataset}: why a bound is empty", _keys(frame, "bound"), values)


def paper_tables(study: Study) -> list[Table]:
    tables = overview_table(study) + across_tables(study)
    for name in study.datasets:
        tables += fit_table(study, name) + score_table(study, name) + bound_table(study, name, main_only=True)
        tables += exponent_table(study, name) + comparison_table(study, name)
    return tables
