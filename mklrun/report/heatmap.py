"""The weights at the largest m, as a heat map."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mklrun.report import text
from mklrun.report.canvas import WIDTH, Plot, add_axes, titled_figure
from mklrun.report.study import Study
from mklrun.report.style import label
from mklrun.report.summary import at_largest_m, groups, keyed, setting_columns

MOST_KERNELS = 30
MOST_COLUMNS = 24


def weight_shares(study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each data set, |θ_t| / Σ|θ| averaged over splits and classes, as a table of kernels by methods."""
    keys = [*setting_columns(study.run), "split"]
    cells = at_largest_m(study.cells, study.varied)
    cells = cells.loc[(cells["status"] == "ok") & ~cells["baseline"], [*keys, "method"]]
    if study.run.weights.empty or cells.empty:
        return
    places = [text.assignments({key: row[key] for key in study.varied}) for row in cells.to_dict("records")]
    cells["column"] = [f"{method} {place}".strip() for method, place in zip(cells["method"], places, strict=True)]
    cells = cells.sort_values("method", key=lambda methods: pd.Series(methods.factorize()[0]), kind="stable")
    weights = cells.merge(keyed(study.run.weights, study.run), on=keys)
    for values, rows in groups(weights, ["dataset"]):
        fit = rows.groupby(["column", "split", "class"], dropna=False).ngroup()
        size = rows["theta"].abs()
        # A kernel is known by its position: its name holds a fitted width, which differs between splits.
        position = rows["kernel"].str.extract(r"^(\d+): ", expand=False).fillna(rows["kernel"])
        shares = (size / size.groupby(fit).transform("sum")).groupby([position, rows["column"]], sort=False).sum()
        table = (shares.unstack() / fit.groupby(rows["column"]).nunique()).loc[
            position.unique(), rows["column"].unique()
        ]
        table = table.iloc[np.argsort(pd.to_numeric(table.index, errors="coerce"), kind="stable")]
        yield values["dataset"], table.rename(index=rows["kernel"].groupby(position).first())


def weight_plots(study: Study) -> Iterator[Plot]:
    for dataset, shares in weight_shares(study):
        caption = "Each kernel's share of Σ|θ| at the largest m, averaged over splits and classes."
        caption += " Names are those of the first split."
        unequal = shares.max() - shares.min() > 1e-12
        if unequal.any() and not unequal.all():
            shares, caption = shares.loc[:, unequal], f"{caption} Methods that weigh all kernels alike are left out."
        if shares.shape[1] > MOST_COLUMNS:
            caption += f" The first {MOST_COLUMNS} of {shares.shape[1]} settings are shown."
            shares = shares.iloc[:, :MOST_COLUMNS]
        heaviest = shares.index.isin(shares.max(axis=1).nlargest(MOST_KERNELS).index)
        shown, rest = shares[heaviest], shares[~heaviest]
        if len(rest):
            caption += f" These are the {MOST_KERNELS} heaviest of {len(shares):,}; weights.csv has them all."
        yield _draw(dataset, shown, rest, caption)


def _draw(dataset: str, shown: pd.DataFrame, rest: pd.DataFrame, caption: str) -> Plot:
    names, values = [label(name, 48) for name in shown.index], shown.to_numpy()
    if len(rest):  # the sum of many would take up the whole colour scale, so it is only written
        names.append(f"the other {len(rest):,} together")
        values = np.vstack([values, np.full(values.shape[1], np.nan)])
    columns = [label(name, 40) for name in shown.columns]
    left = 0.3 + 0.068 * max(map(len, names))
    height, foot = max(1.0, 0.17 * len(names)), 0.35 + 0.045 * max(map(len, columns))
    left = max(left, foot)
    width = min(WIDTH - left - 1.2, 0.9 * len(columns))
    figure = titled_figure(f"{dataset}: kernel weights", foot + height + 0.45)
    axes = add_axes(figure, left, foot, width, height)
    mesh = axes.pcolormesh(values, cmap="cividis", vmin=0)
    axes.set_ylim(len(names), 0)
    axes.set_yticks(np.arange(len(names)) + 0.5, names, size=8)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, size=8, rotation=35, ha="right", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for position, total in enumerate(rest.sum() if len(rest) else ()):
        axes.text(position + 0.5, len(names) - 0.45, f"{total:.0%}", size=7, ha="center", va="center")
    bar = add_axes(figure, left + width + 0.2, foot + height - min(height, 2), 0.13, min(height, 2))
    figure.colorbar(mesh, cax=bar, label="share of weight")
    return Plot(f"{dataset}-weights", dataset, f"{dataset}: kernel weights. {caption}", figure)
