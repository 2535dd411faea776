"""Copy a finished study to results/published, and print the tables that its write-up derives from it.

python -m benchmarks.publish NAME
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import t as student

from mklrun import load_run
from mklrun.report.analysis.statistics import t_test, wilcoxon

MARKS = {"better": "▲", "worse": "▼", "equivalent": "="}


def markdown(table):
    rows = [[table.index.name or "", *table.columns], ["---"] * (1 + table.shape[1])]
    rows += [[name, *row] for name, row in zip(table.index, table.astype(object).fillna("").to_numpy(), strict=True)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows) + "\n"


def verdicts(run):
    """Each method against the reference, in points of error or of 1 - R², so that less is always better."""
    rows = run.comparisons.query("test == 'nadeau_bengio'").copy()
    is_r2 = rows["compared_by"] == "r2"
    rows["points"] = 100 * rows["difference"].mask(is_r2, -rows["difference"])
    rows["reference"] = 100 * rows["reference_value"].mask(is_r2, 1 - rows["reference_value"])
    rows["verdict"] = rows["verdict"].where(rows["verdict"].isin(list(MARKS)), "undecided")
    rows["cell"] = [f"{row.points:+.1f} {MARKS.get(row.verdict, '')}".strip() for row in rows.itertuples()]
    rows["bank"] = rows["dataset"].str.extract(r"^([\w ]+): ", expand=False).fillna("all")
    for bank, group in rows.groupby("bank", sort=False):
        table = group.pivot_table("cell", "dataset", "method", aggfunc="first", sort=False)
        table.insert(0, "uniform", group.groupby("dataset")["reference"].first().map("{:.1f}".format))
        by_method = group[group.duplicated("method", keep=False)].groupby("method", sort=False)["points"]
        table.loc["mean"] = by_method.mean().map("{:+.1f}".format)
        table.loc["its 95% interval"] = by_method.apply(lambda points: _span(t_test(points.to_numpy())))
        table.loc["Wilcoxon p"] = by_method.apply(lambda points: f"{wilcoxon(points.round(10).to_numpy())[1]:.3f}")
        yield table.rename(index=lambda name, bank=bank: name.removeprefix(f"{bank}: ")).rename_axis(bank)
    for key in ("bank", "method"):
        yield pd.crosstab(rows[key], rows["verdict"], margins=True).reindex(
            columns=[*MARKS, "undecided", "All"], fill_value=0
        )


def gains_and_losses(run):
    """Each method's mean change on each kind of list, and its worst on a list that has no added noise."""
    rows = run.comparisons.query("test == 'nadeau_bengio'").copy()
    rows["points"] = 100 * rows["difference"].mask(rows["compared_by"] == "r2", -rows["difference"])
    rows["list"] = rows["dataset"].str.partition(":")[0]
    means = rows.groupby(["method", "list"], sort=False)["points"]
    cells = means.mean().map("{:+.1f}".format) + means.apply(lambda points: f" ({_span(t_test(points.to_numpy()))})")
    table = cells.unstack(sort=False)
    for method, clean in rows[~rows["list"].str.contains("noise")].groupby("method"):
        worst = clean.loc[clean["points"].idxmax()]
        usual, for_all = student.ppf(1 - np.array([0.025, 0.025 / len(clean)]), worst["pairs"] - 1)
        reach = 100 * (worst["high"] - worst["low"]) / 2 * for_all / usual
        span = f"{worst['points'] - reach:+.1f} to {worst['points'] + reach:+.1f}"
        table.loc[method, "worst"] = f"{worst['points']:+.1f} ({span}), {worst['dataset']}"
    yield table
    yield from verdicts(run)


def _span(cells):
    return "" if np.isnan(cells.low) else f"{cells.low:+.1f} to {cells.high:+.1f}"


def interval(slope, low, high):
    return f"{slope:+.2f}" + ("" if np.isnan(low) else f" ({low:+.2f} to {high:+.2f})")


def rates(run):
    """At the largest n against m, and at the largest m against n."""
    n, m = run.results["n_train"].max(), run.results["m"].max()
    rows = run.rates.query(f"(against == 'm' and n_min == {n}) or (against == 'n' and m_min == {m})")
    rows = rows.assign(cell=list(map(interval, rows["exponent"], rows["low"], rows["high"])))
    rows = rows.query("loss == 'hard_margin' or quantity in ('aKa', 'generalization_gap')")
    rows["column"] = rows["dataset"] + " " + rows["constraint"]
    at_unit_norm = rows["quantity"].str.startswith("unit_")
    yield (
        rows[at_unit_norm]
        .query("against == 'm'")
        .pivot_table("cell", "quantity", "column", aggfunc="first", sort=False)
    )
    rows = rows[~at_unit_norm].copy()
    rows["quantity"] = rows["quantity"].str.replace("complexity_", "") + rows["loss"].map({"hinge": ", hinge"}).fillna(
        ""
    )
    for against, group in rows.groupby("against"):
        table = group.pivot_table("cell", "quantity", ["dataset", "constraint"], aggfunc="first", sort=False)
        yield table.set_axis(list(map(" ".join, table.columns)), axis=1).rename_axis(f"against {against}")
    ends = run.results.query(
        f"n_train == {n} and loss == 'hard_margin' and (m == {m} or m == 1 and constraint == 'simplex')"
    )
    ends = ends.assign(column=ends["dataset"] + " " + ends["constraint"].where(ends["m"] > 1, "m = 1"))
    shown = ["test_error", "aKa", *(name for name in ends if name.startswith("bound_"))]
    table = ends.sort_values(["dataset", "m"], kind="stable").groupby("column", sort=False)[shown].mean().T
    table = table.dropna(how="all").rename(index=lambda name: name.removeprefix("bound_"))
    yield table.map(lambda value: "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}")


def unexplained_variance(run):
    rows = run.summary
    cells = [
        f"{100 - 100 * mean:.1f} ± {100 * std:.1f}" for mean, std in zip(rows["r2_mean"], rows["r2_std"], strict=True)
    ]
    yield rows.assign(cell=cells).pivot_table("cell", "dataset", "method", aggfunc="first", sort=False)


DERIVED = {
    "when-learning-helps": gains_and_losses,
    "nonlinear-vs-uniform": verdicts,
    "generalization-against-m": rates,
    "bach": unexplained_variance,
}


def main(name):
    """The summary is copied, and whichever other tables and figures the write-up already has."""
    run, published = load_run(Path("results", name)), Path("results", "published", name)
    published.mkdir(exist_ok=True)
    for file in {"summary.csv", *(path.name for path in published.iterdir())}:
        for source in filter(Path.exists, (run.path / file, run.path / "plots" / file)):
            shutil.copy(source, published / file)
    for table in DERIVED[name](run) if name in DERIVED else ():
        print(markdown(table))


if __name__ == "__main__":
    main(sys.argv[1])
