"""A run with everything that is computed from its rows."""

from dataclasses import dataclass

import pandas as pd

from mklrun.report.comparisons import compare
from mklrun.report.exponents import exponents_of, fit_rates
from mklrun.report.summary import MAIN_BOUNDS, labelled_cells, summarize
from mklrun.results.run import Run


@dataclass(frozen=True, eq=False)
class Study:
    run: Run
    cells: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    rates: pd.DataFrame

    @classmethod
    def of(cls, run: Run) -> "Study":
        cells = labelled_cells(run)
        summary = summarize(run, cells)
        return cls(run, cells, summary, compare(run, cells, summary), fit_rates(run, cells))

    @property
    def exponents(self) -> pd.DataFrame:
        return exponents_of(self.rates)

    @property
    def varied(self) -> list[str]:
        return self.run.varied

    @property
    def datasets(self) -> list[str]:
        return list(self.summary["dataset"].unique())

    def extensions(self, kind: str) -> list[str]:
        """The names of the user's own kernels, bounds or metrics."""
        return [part["name"] for part in self.run.manifest.get("extensions", ()) if part["kind"] == kind]

    @property
    def main_bounds(self) -> list[str]:
        return [*MAIN_BOUNDS, *self.extensions("bound")]

    def rows(self, dataset: str) -> pd.DataFrame:
        return self.summary[self.summary["dataset"] == dataset]

    def tests(self, name: str) -> pd.DataFrame:
        return self.comparisons[self.comparisons["test"] == name]
