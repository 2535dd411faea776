"""A run with everything that is computed from its rows."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mklrun.report import text
from mklrun.report.analysis.chance import at_chance
from mklrun.report.analysis.comparisons import compare
from mklrun.report.analysis.differences import PAIRED_TESTS
from mklrun.report.analysis.exponents import exponents_of, fit_rates, unit_complexities
from mklrun.report.analysis.importance import IMPORTANCE_COLUMNS, importances
from mklrun.report.analysis.permutation_tests import permutation_tests, weight_tests
from mklrun.report.analysis.predictions import Tested, by_group, confusions, tested_settings
from mklrun.report.analysis.primary_metric import PrimaryMetric, primary_metric, stated_metric
from mklrun.report.analysis.summary import (
    MAIN_BOUNDS,
    Row,
    at_largest_m,
    labelled_cells,
    setting_columns,
    summarize,
    with_positions,
)
from mklrun.report.analysis.weights import KERNEL, split_shares, summarize_shares, view_totals
from mklrun.storage.reference import DEFAULT
from mklrun.storage.run import Run

FIXED = ("sum", "uniform", "fixed")  # the constraints that learn no weights


@dataclass(frozen=True, eq=False)
class AnalysedRun:
    """A run's cells, its summary with a row for each setting, its tests and its fitted rates."""

    run: Run
    cells: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    rates: pd.DataFrame
    tested: list[Tested]

    @classmethod
    def of(cls, run: Run) -> "AnalysedRun":
        """Analyse a run."""
        cells = labelled_cells(run)
        summary = summarize(run, cells)
        tested = tested_settings(run, cells, summary)
        comparisons = compare(run, cells, summary, tested)
        pooled = pd.DataFrame([method.pooled() for method in tested], index=[method.position for method in tested])
        return cls(run, cells, summary.join(pooled), comparisons, fit_rates(run, cells), tested)

    @cached_property
    def permutations(self) -> pd.DataFrame:
        """The rows of permutations.csv."""
        return permutation_tests(self.run, self.summary)

    @cached_property
    def last_tested(self) -> list[Tested]:
        """The settings at the largest m that kept their predictions."""
        last = at_largest_m(self.summary, self.varied).index
        return [method for method in self.tested if method.position in last]

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The rows of groups.csv."""
        return by_group(self.last_tested)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Each kernel's share of the weight in each split, at the largest m."""
        return split_shares(self.run, self.cells)

    @cached_property
    def kernel_weights(self) -> pd.DataFrame:
        """The rows of weights_summary.csv."""
        kernels = summarize_shares(self.run, self.shares, KERNEL)
        return (
            kernels.assign(p_permutation=weight_tests(self.run, self.summary, kernels))
            if len(self.run.permuted)
            else kernels
        )

    @cached_property
    def view_weights(self) -> pd.DataFrame:
        """The rows of view_weights.csv."""
        return view_totals(self.run, self.shares)

    @cached_property
    def at_chance(self) -> set[int]:
        """The positions in the summary of the settings that were tested against chance, and not shown to beat it."""
        return at_chance(self.run, self.summary, self.tested, self.permutations)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The rows of importance.csv."""
        if self.run.ablations.empty:
            return pd.DataFrame(columns=[*setting_columns(self.run), "method", *IMPORTANCE_COLUMNS])
        return importances(self.run, self.cells, self.summary, self.tested, self.at_chance)

    def importance_of(self, position: int) -> pd.DataFrame:
        """The rows of the setting at this position of the summary."""
        return (
            with_positions(self.importance, self.run, self.summary.loc[[position]])
            if len(self.importance)
            else self.importance
        )

    def targets_of(self, dataset: str) -> dict[str, pd.DataFrame]:
        """The data set's rows of targets.csv at the largest m, by the title of their setting."""
        if self.run.targets.empty:
            return {}
        rows = with_positions(self.run.targets, self.run, at_largest_m(self.rows(dataset), self.varied))
        return {self.title_of(self.summary.loc[at].to_dict()): part for at, part in rows.groupby("position")}

    def leading(self, settings: pd.DataFrame) -> int | None:
        """Which of these rows of the summary the findings on importance speak of, whatever their results are.

        It is the first of `evidence`; else of a constraint that learns its weights; else of any constraint.
        """
        settings = settings[~settings["baseline"] & (settings["splits_ok"] > 0)]
        if "theta_sum_mean" in settings:
            settings = settings.dropna(subset="theta_sum_mean")  # the others combine no listed kernels
        types = settings["constraint"].map(self.run.manifest.method_type)
        for preferred in (types == "evidence", ~types.isin(FIXED), types.isin(FIXED)):
            if preferred.any():
                return int(preferred.idxmax())
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's CSV tables, by the stems of their files."""
        always = {
            "summary": self.summary,
            "comparisons": self.comparisons,
            "exponents": self.exponents,
            "rates": self.rates,
        }
        unless_empty = {
            "permutations": self.permutations,
            "groups": self.groups,
            "confusion": confusions(self.last_tested),
            "weights_summary": self.kernel_weights,
            "view_weights": self.view_weights,
            "importance": self.importance,
        }
        return always | {name: table for name, table in unless_empty.items() if len(table)}

    @cached_property
    def primary(self) -> dict[str, PrimaryMetric]:
        """The metric that each data set's methods are compared by."""
        return {dataset: primary_metric(self.run, dataset) for dataset in self.datasets}

    @property
    def reference(self) -> str:
        """The method that the others are tested against."""
        return self.run.manifest.compare.reference or DEFAULT

    def headline(self, dataset: str) -> tuple[PrimaryMetric, bool]:
        """The metric that ranks the methods, and whether it is pooled: no split defines it, or folds are groups."""
        stated, metric = stated_metric(self.run, dataset), self.primary[dataset]
        has_pooled = self.rows(dataset).get(f"pooled_{stated.name}", pd.Series()).notna().any()
        by_groups = any(method.folds_are_groups for method in self.tested if method.setting["dataset"] == dataset)
        return (stated, True) if has_pooled and (stated != metric or by_groups) else (metric, False)

    def compared_by(self, comparison: Row) -> str:
        """The title of the metric in a row of `paired`."""
        title = self.primary[comparison["dataset"]].title
        return f"pooled {title}" if comparison["compared_by"].startswith("pooled_") else title

    def titles_at_chance(self, dataset: str) -> set[str]:
        """Those of the data set's settings that are not shown to beat chance."""
        settings = self.rows(dataset)
        return {self.title_of(row) for row in settings[settings.index.isin(self.at_chance)].to_dict("records")}

    def title_of(self, setting: Row) -> str:
        """A setting's method, with its varied values."""
        return f"{setting['method']} {text.assignments({key: setting[key] for key in self.varied})}".strip()

    @cached_property
    def constraints_by_title(self) -> dict[str, str]:
        """The constraint of each method, with or without its varied values."""
        rows = self.summary.drop_duplicates(["method", *self.varied]).to_dict("records")
        return {title: row["constraint"] for row in rows for title in (row["method"], self.title_of(row))}

    @property
    def exponents(self) -> pd.DataFrame:
        """The rows of exponents.csv."""
        return exponents_of(self.rates)

    @property
    def varied(self) -> list[str]:
        """The config keys that were varied."""
        return self.run.varied

    @property
    def datasets(self) -> list[str]:
        """Their names, in the order of the results."""
        return list(self.summary["dataset"].unique())

    def extensions(self, kind: str) -> list[str]:
        """The names of the user's own kernels, bounds or metrics."""
        return [part.name for part in self.run.manifest.extensions if part.kind == kind]

    @property
    def named_bounds(self) -> list[str]:
        """Those under `bounds.include`, in any of the merged runs."""
        return [name for source in self.run.manifest.sources for name in source.named_bounds]

    @property
    def main_bounds(self) -> list[str]:
        """The bounds to show where there are too many to show all: those that the config names, if it names any."""
        return list(dict.fromkeys(self.named_bounds or [*MAIN_BOUNDS, *self.extensions("bound")]))

    @cached_property
    def unit_complexities(self) -> pd.DataFrame:
        """Beside each row of the summary, each bound's mean complexity at norm 1, and its published exponent."""
        return unit_complexities(self.run, self.cells, self.summary)

    def is_swept(self, dataset: str) -> bool:
        """Whether a method of the data set was fitted at several values of m."""
        return bool(self.rows(dataset).groupby([*self.varied, "method"], dropna=False)["m"].nunique().max() > 1)

    def place(self, row: Row, *keys: str) -> str:
        """What starts a sentence about a row: its data set, its varied values, and its values of these keys."""
        values = text.assignments({key: row[key] for key in (*self.varied, *keys)})
        return ", ".join(part for part in (row["dataset"], values) if isinstance(part, str) and part) or "All data sets"

    def rows(self, dataset: str) -> pd.DataFrame:
        """The data set's rows of the summary."""
        return self.summary[self.summary["dataset"] == dataset]

    @property
    def paired(self) -> pd.DataFrame:
        """The comparisons within a data set."""
        return self.comparisons[self.comparisons["test"].isin(PAIRED_TESTS)]

    def by_setting(self, tests: pd.DataFrame) -> dict[int, list[Row]]:
        """These paired or permutation tests, by the position of their setting in the summary."""
        rows = with_positions(tests.astype({"m": int}), self.run, self.summary)
        return {position: group.to_dict("records") for position, group in rows.groupby("position")}

    def tests(self, name: str) -> pd.DataFrame:
        """The comparisons by this test."""
        return self.comparisons[self.comparisons["test"] == name]
