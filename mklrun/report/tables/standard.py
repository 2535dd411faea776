"""The report's tables. Each function gives a list, which is empty if the run has nothing to put in its table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mklrun.report import text
from mklrun.report.analysis.common_rows import fewer_rows_notes
from mklrun.report.analysis.comparisons import EQUIVALENT
from mklrun.report.analysis.differences import BOOTSTRAP, BY_SPLIT, MCNEMAR
from mklrun.report.analysis.primary_metric import TITLES, PrimaryMetric, has_uneven_classes, stated_metric
from mklrun.report.analysis.summary import CEILINGS, Row, at_largest_m, bound_names, groups, task_of
from mklrun.report.study import AnalysedRun
from mklrun.report.tables.tabular import (
    Column,
    TextTable,
    figure,
    key_columns,
    number_column,
    over,
    partial_note,
    problem,
    shown_rows,
    table_of,
    word_column,
)
from mklrun.tasks.metrics import METRICS, RocAuc
from mklrun.tasks.task import Task

MEANINGS = {
    "certified": "holds with probability 1-δ in each split",
    "plug-in": "the published formula at the fitted model, not a guarantee",
    "estimate": "a criterion with no confidence level, not a guarantee",
    "rate only": "no constant is published",
}
MOST_REMEDIES = 4
TEST_NAMES = {BY_SPLIT: "Nadeau-Bengio", MCNEMAR: "McNemar", BOOTSTRAP: "bootstrap"}
POOLING = (
    "Pooled: over all out-of-fold predictions of a repeat. That biases AUC downward, since the intercept moves between "
    "folds, and most where a fold holds one class: on random labels it can be near 0. Prefer stratified folds."
)
REBALANCED = "Pooled: over all out-of-fold predictions, from fits that all had the same class counts."
GROUP_FOLDS = "The folds are groups, so the pooled value leads: it is over all out-of-fold predictions of a repeat."
WEIGHTED = "Weighted: each test row counts by its weight. Comparisons count each once."
# A heading, and the cell for a row of comparisons.csv.
COMPARED: dict[str, tuple[str, Callable[[Row], str]]] = {
    "difference": ("difference", lambda row: text.signed(row["difference"])),
    "interval": ("95% interval", lambda row: text.signed_interval(row["low"], row["high"])),
    "p_holm": ("p (Holm)", lambda row: text.p_value(row["p_holm"])),
    "p_equivalence": ("p (equivalence)", lambda row: text.p_value(row["p_equivalence"])),
    "detectable": ("detectable", lambda row: "" if pd.isna(row["detectable"]) else text.number(row["detectable"])),
    "within": ("within ±", lambda row: "" if pd.isna(row["within"]) else text.number(row["within"])),
    "verdict": ("verdict", lambda row: row["verdict"]),
}


def fit_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each setting's primary metric, the usual ones of its task, and its errors."""
    shown = shown_rows(study, dataset)
    shown = shown.assign(accuracy_mean=1 - shown["test_error_mean"], accuracy_std=shown["test_error_std"])
    values, notes = metric_columns(study, dataset, shown, task_of(*shown["task"]).usual_metrics)
    keys = key_columns(shown, *study.varied, "method", "m")
    return table_of(f"{dataset}: {over(shown)}", keys, values, notes, f"{dataset} fit")


def norm_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each setting's αᵀKα, with its ceilings."""
    shown = shown_rows(study, dataset)
    rows = shown.to_dict("records")
    headings = {"aKa": (text.AKA, "")} | {name: (title, "ceiling") for name, title in CEILINGS.items()}
    values = [Column(top, [figure(row, name) for row in rows], low) for name, (top, low) in headings.items()]
    keys, notes = key_columns(shown, *study.varied, "method", "m"), partial_note(rows, headings) + sharing_note(shown)
    return table_of(f"{dataset}: the norm of the fit, {over(shown)}", keys, values, notes, f"{dataset} norms")


def sharing_note(shown: pd.DataFrame) -> list[str]:
    """How more than two classes share θ, if there are so many."""
    sharing = {"shared": "one θ is shared by all classes", "per_class": "each class has its own θ"}
    if kinds := [words for kind, words in sharing.items() if (shown["multiclass"] == kind).any()]:
        return [f"More than two classes: {', or '.join(kinds)}; {text.AKA} is summed over the binary problems."]
    return []


def metric_columns(
    study: AnalysedRun, dataset: str, shown: pd.DataFrame, usual: Sequence[str] = ()
) -> tuple[list[Column], list[str]]:
    """The primary metric and the errors of these rows of the summary, with notes. `usual` metrics follow the first."""
    rows = shown.to_dict("records")
    task, metric = task_of(*shown["task"]), stated_metric(study.run, dataset)
    errors = {"train_error": ("training", task.error_heading), "test_error": ("test", task.error_heading)}
    headings = (
        {metric.column: errors.get(metric.column, ("test", metric.title))} if usual or metric.name != "error" else {}
    )
    headings |= {name: ("test", TITLES.get(name, name)) for name in usual if name not in headings}
    shows_test_error = {"accuracy", "c_index"}.isdisjoint(usual)  # each is 1 less that
    headings |= {name: heading for name, heading in errors.items() if name == "train_error" or shows_test_error}
    if task.error_is_rate and (has_uneven_classes(study.run, dataset) or shown["n_test_mean"].max() == 1):
        headings |= {name: ("test", TITLES[name]) for name in ("balanced_accuracy", "roc_auc")}
    values = [Column(top, [figure(row, name) for row in rows], low) for name, (top, low) in headings.items()]
    # Where no split defines a metric, the pooled one takes its place.
    pooled = [
        name for name in headings if f"pooled_{name}" in shown and not shown.get(f"{name}_mean", pd.Series()).count()
    ]
    for name in pooled:
        values[list(headings).index(name)] = pooled_column(shown, name)
    notes = partial_note(rows, headings) + fewer_rows_notes(shown, study.varied)
    if f"weighted_{metric.name}_mean" in shown:
        column = Column(
            "weighted", [figure(row, f"weighted_{metric.name}") for row in rows], headings[metric.column][1]
        )
        values.insert(list(headings).index(metric.column) + 1, column)
        if any(column.cells):
            notes.append(WEIGHTED)
    if study.headline(dataset)[1] and metric.name not in pooled:
        values.insert(0, replace(pooled_column(shown, metric.name), subheading=headings[metric.column][1]))
        pooled.append(metric.name)
        notes.append(GROUP_FOLDS)
    if "roc_auc" in pooled:
        notes += pooling_note(study, [dataset])
    return values, notes


def score_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each setting's other metrics."""
    shown = shown_rows(study, dataset)
    rows = shown.to_dict("records")
    headings = {name: title for name, title in TITLES.items() if name != "test_error"}
    headings |= {f"weighted_{name}": f"weighted {TITLES.get(name, name)}" for name in METRICS}
    headings |= {name: name for name in study.extensions("metric")} | {"n_kernels_used": "kernels used"}
    values = [Column(heading, [figure(row, name) for row in rows]) for name, heading in headings.items()]
    keys = key_columns(shown, *study.varied, "method", "m")
    notes = positive_note(study, [dataset]) + partial_note(rows, headings)
    return table_of(f"{dataset}: other test scores, {over(shown)}", keys, values, notes, f"{dataset} scores")


def positive_note(study: AnalysedRun, datasets: Sequence[str]) -> list[str]:
    """The note that names the positive class, if there is one."""
    cells = study.cells[study.cells["dataset"].isin(datasets)]
    positives = [repr(name) for name in cells["positive_class"].dropna().unique()]
    return [f"The positive class is {' or '.join(positives)}."] if positives else []


def pooling_note(study: AnalysedRun, datasets: Sequence[str]) -> list[str]:
    """What a pooled AUC on these data sets is worth."""
    rebalanced = [study.run.manifest.dataset(name).is_rebalanced for name in datasets]
    return [REBALANCED if all(rebalanced) else POOLING] if datasets else []


def pooled_column(rows: pd.DataFrame, name: str) -> Column:
    """This metric's pooled values, from rows of the summary."""
    has_units = name == "mae" or (name == "error" and not task_of(*rows["task"]).error_is_rate)
    show = text.number if has_units else "{:.3f}".format
    return number_column("pooled", rows[f"pooled_{name}"], show, TITLES.get(name, name))


def pooled_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each setting's metrics over all out-of-fold predictions."""
    shown = shown_rows(study, dataset)
    values = [pooled_column(shown, name) for name in METRICS if f"pooled_{name}" in shown]
    notes = pooling_note(study, [dataset]) if shown["task"].isin(RocAuc.tasks).any() else []
    return table_of(f"{dataset}: pooled scores", key_columns(shown, *study.varied, "method", "m"), values, notes)


def theta_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """The norm and the sum of each setting's weights."""
    shown, cells = shown_rows(study, dataset), study.cells[study.cells["dataset"] == dataset]
    if not len(shown := shown[shown.get("theta_sum_mean", pd.Series(np.nan, shown.index)).notna()]):
        return []
    rows, norms = shown.to_dict("records"), cells.dropna(subset="theta_p").groupby("method")["theta_p"].unique()
    values = [
        Column("p", [" or ".join(f"{p:g}" for p in sorted(norms.get(row["method"], ()))) for row in rows]),
        Column("p-norm of θ", [figure(row, "theta_norm") for row in rows]),
        Column("sum of θ", [figure(row, "theta_sum") for row in rows]),
    ]
    notes = ["The figures show shares of the weight; weights.csv has θ itself."]
    return table_of(f"{dataset}: the size of θ", key_columns(shown, *study.varied, "method", "m"), values, notes)


def group_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """A row for each group, and a column for each method."""
    if study.groups.empty or (rows := study.groups[study.groups["dataset"] == dataset]).empty:
        return []
    stated = stated_metric(study.run, dataset)
    defined = rows.get(stated.column, pd.Series([np.nan])).notna()
    metrics = [stated] if defined.any() else []
    if not defined.all():  # a group of one class has no AUC, but it has an error
        metrics.append(PrimaryMetric())
    sizes = rows.groupby("group")["rows"].max()
    keys = [word_column("group", sizes.index), Column("rows", list(map(str, sizes)))]
    titles = np.array([study.title_of(row) for row in rows.to_dict("records")])
    methods = rows.set_index("group").groupby(titles, sort=False)
    tables = []
    for metric in dict.fromkeys(metrics):
        values = [number_column(str(title), method[metric.column].reindex(sizes.index)) for title, method in methods]
        lacking = [str(group) for group, count in rows.groupby("group")[metric.column].count().items() if not count]
        notes = [f"The rows of {text.listed(lacking)} define no {metric.title}."] if lacking else []
        notes.append("groups.csv has the other metrics.")
        tables += table_of(f"{dataset}: {metric.title} by group", keys, values, notes)
    return tables


def permutation_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each method against shuffled labels, at the largest m."""
    rows = at_largest_m(study.permutations[study.permutations["dataset"] == dataset], study.varied).dropna(subset="p")
    values = [
        word_column("statistic", [TITLES.get(name, name) for name in rows["statistic"]]),
        Column("true labels", [text.number(x) for x in rows["observed"]]),
        Column("shuffled", [text.number(x) for x in rows["null_mean"]], "mean"),
        Column("shuffles", [f"{count:,}" for count in rows["count"]]),
        Column("p", [text.p_value(p) for p in rows["p"]]),
    ]
    note = "The whole procedure, tuning included, is repeated on each shuffle. p is not corrected for several methods."
    return table_of(f"{dataset}: permutation test", key_columns(rows, *study.varied, "method", "m"), values, [note])


def bound_table(study: AnalysedRun, dataset: str, main_only: bool = False) -> list[TextTable]:
    """Each setting's mean bounds, with their standings and what would certify them."""
    shown = shown_rows(study, dataset)
    names = bound_names(shown, study.main_bounds if main_only else None)
    shown = shown[shown[[f"bound_{name}_mean" for name in names]].notna().any(axis=1)]
    values, notes = bound_columns(shown, names)
    notes += plug_in_notes(study, dataset) + _never_certified(study, dataset, names)
    keys = key_columns(shown, *study.varied, "method", "m")
    return table_of(f"{dataset}: bounds on the expected error", keys, values, notes, f"{dataset} bounds")


def bound_columns(
    shown: pd.DataFrame, names: Sequence[str], with_spread: bool = True
) -> tuple[list[Column], list[str]]:
    """These bounds for these rows of the summary, each over its standing, with the notes on them."""
    rows = shown.to_dict("records")
    values, seen, any_vacuous = [], set(), False
    for name in names:
        standings = [row.get(f"bound_{name}_standing") for row in rows]
        kinds = {standing for standing in standings if isinstance(standing, str)}
        cells = []
        for row, standing in zip(rows, standings, strict=True):
            cell = figure(row, f"bound_{name}", with_spread)
            if task_of(row["task"]).error_is_rate and row[f"bound_{name}_mean"] >= 1:
                cell += " *"
                any_vacuous = True
            cells.append(f"{cell} ({standing})" if cell and len(kinds) > 1 else cell)
        values.append(Column(name, cells, "".join(kinds) if len(kinds) < 2 else "(see cell)"))
        seen |= kinds
    notes = standing_notes(seen)
    if "holdout" in names and not task_of(rows[0]["task"]).error_is_rate:
        notes.append("holdout is for predictions clipped to ±`bounds.target_range`, which `predict` does not do.")
    notes += ["*: vacuous (1 or more)."] if any_vacuous else []
    return values, notes + partial_note(rows, [f"bound_{name}" for name in names])


def standing_notes(standings: set[str]) -> list[str]:
    """What each of these standings means."""
    return [f"{standing}: {meaning}." for standing, meaning in MEANINGS.items() if standing in standings]


def plug_in_notes(study: AnalysedRun, dataset: str) -> list[str]:
    """The margin of the plug-in bounds unless it is 1, and what would certify them."""
    bounds = _plug_in(study, dataset)
    margins = bounds.get("rho", pd.Series()).dropna().unique()
    notes = [f"The plug-in margin is {text.listed(list(map(text.value, margins)))}."] if (margins != 1).any() else []
    for values, rows in list(groups(bounds.dropna(subset="remedy"), ["remedy"]))[:MOST_REMEDIES]:
        by_methods: dict[str, list[str]] = {}
        for name, constraints in rows.groupby("bound", sort=False)["constraint"]:
            every = bounds.loc[bounds["bound"] == name, "remedy"].nunique() == 1
            methods = "" if every else f" for {text.listed(list(constraints.unique()))}"
            by_methods.setdefault(methods, []).append(str(name))
        which = ", and ".join(text.listed(names) + methods for methods, names in by_methods.items())
        notes.append(f"To certify {which}: {values['remedy']}.")
    return notes


def _plug_in(study: AnalysedRun, dataset: str) -> pd.DataFrame:
    bounds = study.run.bounds
    return bounds[(bounds["dataset"] == dataset) & (bounds["standing"] == "plug-in")]


def _never_certified(study: AnalysedRun, dataset: str, shown: Sequence[str]) -> list[str]:
    if any(source.certificate_caution for source in study.run.manifest.sources):
        return []  # its bounds came with no remedies, so the lack of one says nothing
    bounds = _plug_in(study, dataset)
    never = [name for name in shown if name in set(bounds["bound"]) - set(bounds.dropna(subset="remedy")["bound"])]
    return [f"No setting certifies {text.listed(never)}; compression and moment_certified can be."] if never else []


def overview_table(study: AnalysedRun) -> list[TextTable]:
    """The table of a paper: a row for each data set and a column for each method."""
    last, point = at_largest_m(study.summary, study.varied), ["dataset", *study.varied, "m"]
    compared = study.by_setting(study.paired)
    metrics = {name: study.headline(name)[0] for name in study.datasets}
    pooled = [name for name in study.datasets if study.headline(name)[1]]
    names = {name: f"pooled {metric.title}" if name in pooled else metric.title for name, metric in metrics.items()}
    tested = [name for name in study.datasets if metrics[name] == study.primary[name]]  # by the metric that is shown

    def cell(row: Row) -> str:
        dataset, mark = row["dataset"], verdict_mark(compared.get(row["position"], []))
        if dataset in pooled and pd.notna(value := row[f"pooled_{metrics[dataset].name}"]):
            return text.number(value) + (mark if dataset in tested else "")
        return (figure(row, study.primary[dataset].column) if row["splits_ok"] else problem(row)) + mark

    lines = [
        {row["method"]: cell(row) for row in rows.to_dict("records")}
        for _, rows in groups(last.reset_index(names="position"), point)
    ]
    values = [Column(method, [line.get(method, "") for line in lines]) for method in last["method"].unique()]
    by_error = [name for name, metric in metrics.items() if metric == PrimaryMetric()]
    notes = [
        f"{text.capitalized(task.error_title)} for {task.audience}."
        for task in map(task_of, last.loc[last["dataset"].isin(by_error), "task"].unique())
        if task.error_title != Task.error_title
    ]
    if study.paired["dataset"].isin(tested).any():
        notes.append(verdict_note(study))
    notes += partial_note(last.to_dict("records"), [metric.column for metric in study.primary.values()])
    notes += pooling_note(study, [name for name in pooled if metrics[name].name == "roc_auc"])
    points, titles = last.drop_duplicates(point), dict.fromkeys(names.values())
    keys = key_columns(points, *point)
    if len(titles) > 1:
        keys.append(word_column("metric", points["dataset"].map(names)))
    spread = "" if pooled == study.datasets else f", {over(last)}"
    return table_of(text.capitalized(" or ".join(titles)) + spread, keys, values, notes, "overview")


def verdict_mark(comparisons: Sequence[Row]) -> str:
    """The arrow or = that follows a setting's mean, if all its comparisons come to that verdict."""
    marks = set()
    for row in comparisons:
        arrow = " ↓" if row["difference"] < 0 else " ↑"
        marks.add({"better": arrow, "worse": arrow, EQUIVALENT: " ="}.get(row["verdict"], ""))
    return marks.pop() if len(marks) == 1 else ""


def verdict_note(study: AnalysedRun) -> str:
    """The note that explains those marks."""
    margin = study.run.manifest.compare.equivalence
    within = f", = within {margin:g} of it" if margin else ""
    tests = " or ".join(TEST_NAMES[name] for name in study.paired["test"].unique()) or TEST_NAMES[BY_SPLIT]
    return f"↓ lower, ↑ higher than {study.reference}{within} ({tests} test with Holm's correction, 5% level)."


def _compared_columns(rows: pd.DataFrame, *names: str) -> list[Column]:
    return [
        Column(heading, list(map(show, rows.to_dict("records"))), numeric=name != "verdict")
        for name in names
        for heading, show in [COMPARED[name]]
    ]


def comparison_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """Each method against the reference, at the largest m."""
    rows = study.paired
    rows = at_largest_m(rows[rows["dataset"] == dataset], study.varied)
    values = [
        word_column("against", rows["reference"]),
        *_compared_columns(rows, "difference", "interval", "p_holm", "detectable", "within", "verdict"),
        word_column("note", rows["note"]),
    ]
    by_split = (rows["test"] == BY_SPLIT).all()
    pairing = "Paired by split, with the Nadeau-Bengio variance." if by_split else "Paired by test row."
    notes = [f"{pairing} Intervals are not corrected for multiple comparisons."]
    notes.append("Detectable: the least true difference that the test finds four times in five.")
    notes.append("Within: how large the difference can be, by one-sided tests at 5%. The interval is two-sided.")
    metric = " or ".join(dict.fromkeys(map(study.compared_by, rows.to_dict("records"))))
    title = f"{dataset}: {metric} minus that of {study.reference}"
    return table_of(title, key_columns(rows, *study.varied, "method", "m"), values, notes, f"{dataset} comparisons")


def across_tables(study: AnalysedRun) -> list[TextTable]:
    """The signed-rank tests and the mean ranks across data sets."""
    rows, ranks = study.tests("wilcoxon"), study.tests("rank")
    values = [
        word_column("against", rows["reference"]),
        Column("better / tied / worse", [f"{r.wins} / {r.ties} / {r.losses}" for r in rows.itertuples()]),
        Column("median change", [f"{x:+.1%}" for x in rows["difference"]]),
        number_column("within ±", rows["within"], "{:.1%}".format),
        *_compared_columns(rows, "p_holm", "verdict"),
    ]
    notes = ["Wilcoxon's signed-rank test on each data set's difference, divided by the mean of the two."]
    notes.append("A negative change is for the better.")
    ranking = [Column("mean rank", [f"{x:.2f}" for x in ranks["mean_rank"]]), word_column("data sets", ranks["pairs"])]
    return [
        *table_of("Across data sets", key_columns(rows, *study.varied, "method"), values, notes),
        *table_of("Ranks (1 is best)", key_columns(ranks, *study.varied, "method"), ranking),
    ]


def exponent_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """The fitted exponent of αᵀKα against m, for each method."""
    rows = study.exponents[study.exponents["dataset"] == dataset]
    values = [
        Column("exponent", [f"{x:z.2f}" for x in rows["exponent"]]),
        Column("95% interval", [text.interval(r.low, r.high, 2) for r in rows.itertuples()]),
        number_column("published", rows["theory"], "{:.3f}".format),
        Column("m", [f"{r.m_min} to {r.m_max}" for r in rows.itertuples()]),
        number_column("R²", rows["r2"], "{:.2f}".format),
    ]
    notes = [f"The interval covers {covers}." for covers in rows["interval_covers"].unique()]
    title = f"{dataset}: exponent of {text.AKA} against m"
    return table_of(title, key_columns(rows, *study.varied, "method"), values, notes, f"{dataset} exponents")


def problem_table(study: AnalysedRun) -> list[TextTable]:
    """A row for each method and status, so that a long sweep does not give a row for each cell."""
    keys = ["dataset", *study.varied, "method", "status"]
    rows = [
        values | {"cells": len(group), "m": _ranges(group["m"]), "reason": _reasons(group["message"])}
        for values, group in groups(study.cells[study.cells["status"] != "ok"], keys)
    ]
    frame = pd.DataFrame(rows, columns=[*keys, "cells", "m", "reason"])
    values = [word_column(name, frame[name]) for name in ("cells", "m", "reason")]
    return table_of("Cells left out of the means", key_columns(frame, *keys), values)


def _ranges(values: pd.Series) -> str:
    ordered = pd.Series(sorted(set(values)))
    runs = ordered.groupby(ordered - ordered.index).agg(["min", "max"]).itertuples(index=False)
    return text.listed([str(low) if low == high else f"{low}..{high}" for low, high in runs])


def _reasons(messages: pd.Series, most: int = 2) -> str:
    distinct = list(messages.dropna().unique())
    if len(distinct) > most:
        distinct[most:] = [f"{len(distinct) - most} more in results.csv"]
    return " | ".join(distinct)


def empty_bound_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """The reasons for which bounds have no value."""
    bounds = study.run.bounds
    empty = bounds[(bounds["dataset"] == dataset) & bounds["value"].isna()].dropna(subset="note")
    rows = [
        values | {"methods": text.listed(list(group["constraint"].unique())), "reason": _reasons(group["note"], 3)}
        for values, group in groups(empty, ["bound"])
    ]
    frame = pd.DataFrame(rows, columns=["bound", "methods", "reason"])
    values = [word_column(name, frame[name]) for name in ("methods", "reason")]
    return table_of(f"{dataset}: why a bound is empty", key_columns(frame, "bound"), values)


def missing_bound_sentences(study: AnalysedRun, dataset: str) -> list[str]:
    """Why a bound that the config names has no value at all."""
    bounds = study.run.bounds[study.run.bounds["dataset"] == dataset]
    return [
        f"{dataset}: there is no {name} bound: {_reasons(rows['note'])}."
        for name, rows in bounds[bounds["bound"].isin(study.named_bounds)].groupby("bound", sort=False)
        if rows["value"].isna().all()
    ]
