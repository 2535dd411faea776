"""The table of how well each of many targets is predicted."""

import pandas as pd

from mklrun.report.study import AnalysedRun
from mklrun.report.tables.tabular import Column, TextTable, number_column, table_of, word_column

QUANTILES = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "largest": 1}


def target_table(study: AnalysedRun, dataset: str) -> list[TextTable]:
    """A row for each method, with the quantiles of the targets' R²."""
    r2: dict[str, pd.Series] = {method: rows["r2"].dropna() for method, rows in study.targets_of(dataset).items()}
    r2 = {method: values for method, values in r2.items() if len(values)}
    columns = [
        number_column(heading, [values.quantile(share) for values in r2.values()], "{:z.3f}".format)
        for heading, share in QUANTILES.items()
    ]
    columns.append(Column("above 0", [f"{(values > 0).sum():,} of {len(values):,}" for values in r2.values()]))
    note = "Each target's R² is its mean over the splits; a constant one has none. targets.csv has every target."
    title = f"{dataset}: test R² of the targets"
    return table_of(title, [word_column("method", list(r2))], columns, [note], f"{dataset} targets")
