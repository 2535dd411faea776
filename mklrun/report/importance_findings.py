"""Which views or kernels matter, in sentences. Only a held-out test can say that one does; a weight cannot."""

import pandas as pd

from mklrun.report import text
from mklrun.report.analysis.importance import HARMS, MATTERS
from mklrun.report.analysis.statistics import LEVEL
from mklrun.report.analysis.summary import Row, at_largest_m, groups, with_positions
from mklrun.report.analysis.weights import learned_shares
from mklrun.report.study import AnalysedRun

MOST_TOLD = 4  # a study with more data sets or sets of weights is left to its tables
MOST_NAMED = 6
FEW_SPLITS = 10
UNDECIDED = "That is no proof of no use: the effect may be small, or others may stand in for it."
UNTESTED = "There was no test, which here needs several splits."
STATED_C = (
    "C is stated, so that may mislead: many columns of noise act as a ridge, and seem to matter at a C that is too "
    "large. Leave C to be tuned."
)
MORE_SPLITS = " More splits, such as `split: {folds: 10, repeats: 3}`, give narrower intervals."


def importance_sentences(study: AnalysedRun) -> list[str]:
    """What matters to each data set's leading method. Telling of every method would multiply the false alarms."""
    points = list(groups(at_largest_m(study.summary, study.varied), ["dataset", *study.varied]))
    sentences = []
    for values, settings in points if len(points) <= MOST_TOLD else ():
        if (position := study.leading(settings)) is None:
            continue
        place, method, rows = study.place(values), study.summary.loc[position, "method"], study.importance_of(position)
        if position not in study.at_chance:
            sentences += [f"{place}: {sentence}" for sentence in _told(study, method, rows)]
        elif len(rows) or (settings["m"].max() > 1 and not study.is_swept(values["dataset"])):
            every = study.at_chance.issuperset(settings.index[~settings["baseline"]])
            who = "no kernel method is" if every and (~settings["baseline"]).sum() > 1 else f"{method} is not"
            sentences.append(f"{place}: {who} shown to do better than chance, so nothing can be said to matter.")
    return sentences


def _told(study: AnalysedRun, method: str, rows: pd.DataFrame) -> list[str]:
    if rows.dropna(subset="importance").empty:
        return []
    by_verdict = {verdict: alike.to_dict("records") for verdict, alike in rows.groupby("verdict")}
    title = study.compared_by(rows.dropna(subset="importance").iloc[0].to_dict())
    sentences = [
        f"{row['name']} {claim}: without it, the {title} of {method} {_change(row)}."
        for verdict, claim in ((MATTERS, "matters"), (HARMS, "does harm"))
        for row in by_verdict.get(verdict, [])[:MOST_NAMED]
    ]
    if (untold := len(by_verdict.get(MATTERS, [])) - MOST_NAMED) > 0:
        sentences.append(f"importance.csv has {untold} more that matter.")
    if sentences and pd.to_numeric(rows.iloc[0][["C", "lambda"]], errors="coerce").notna().any():
        sentences.append(STATED_C)
    if len(undecided := rows[~rows["verdict"].isin([MATTERS, HARMS])]):
        first = undecided.iloc[0].to_dict()
        if MATTERS in by_verdict or pd.isna(first["importance"]):
            sentence = f"{text.listed(undecided['name'].tolist(), MOST_NAMED)} cannot be shown to matter."
        elif first["importance"] > 0:
            sentence = "nothing can be shown to matter on top of the rest. "
            sentence += f"Without {first['name']}, which comes first, the {title} of {method} {_change(first)}."
        else:
            sentence = f"nothing can be shown to matter on top of the rest: {method} does no worse without any one."
        remedy = MORE_SPLITS if 1 < undecided["pairs"].fillna(0).max() < FEW_SPLITS else ""
        is_untested = undecided["low"].isna().all() and undecided["pairs"].max() == 1
        sentences.append(f"{sentence} {UNTESTED if is_untested else UNDECIDED}{remedy}")
    sign = study.primary[rows["dataset"].iloc[0]].sign
    alone = sorted(rows.dropna(subset="alone").to_dict("records"), key=lambda row: sign * row["alone"])
    if alone:
        each = [f"{row['name']} {text.number(row['alone'])}" for row in alone]
        sentences.append(f"{title} of each alone: {text.listed(each, MOST_NAMED)}.")
    return sentences


def _change(row: Row) -> str:
    facts = [f"importance {text.signed(row['importance'])}"]
    if interval := text.signed_interval(row["low"], row["high"]):
        facts += [f"95% interval {interval}", f"Holm {text.p_phrase(row['p_holm'])}"]
    return f"goes from {text.number(row['value'])} to {text.number(row['without'])} ({'; '.join(facts)})"


def weight_sentences(study: AnalysedRun) -> list[str]:
    """The kernels of largest median weight, for a study of few methods that learn weights. A sweep asks about m."""
    sentences = []
    for dataset in (name for name in study.datasets if not study.is_swept(name)):
        at_chance = study.titles_at_chance(dataset)
        for method, table in learned_shares(study.shares, dataset, study.varied).items():
            top = table[table.median(axis=1) > 0].head(3)
            kernels = [f"{name} (median share {shares.median():.2f})" for name, shares in top.iterrows()]
            choice = f"uses most {text.listed(kernels)}" if kernels else "uses no kernel in most of the splits"
            sentences += [] if method in at_chance else [f"{dataset}: {method} {choice}."]
    if not 0 < len(sentences) <= MOST_TOLD:
        return []
    remedy = "" if len(study.importance) else " `importance: kernels` tests that."
    return [*sentences, f"A weight is what a model uses, noise included, and does not show what matters.{remedy}"]


def permuted_weight_sentences(study: AnalysedRun) -> list[str]:
    """The kernels that the leading method weighs more than it does on shuffled labels."""
    if "p_permutation" not in study.kernel_weights or study.kernel_weights.empty:
        return []
    kernels = with_positions(study.kernel_weights.dropna(subset="p_permutation"), study.run, study.summary)
    sentences = []
    for values, settings in groups(at_largest_m(study.summary, study.varied), ["dataset", *study.varied]):
        position = study.leading(settings)
        rows = kernels[kernels["position"] == position].sort_values("p_permutation", kind="stable")
        if rows.empty or position in study.at_chance:
            continue
        heavy = rows[rows["p_permutation"] <= LEVEL]
        named = [f"{row.name} ({text.p_phrase(row.p_permutation)})" for row in heavy.itertuples()]
        sentences.append(
            f"{study.place(values)}: {rows['method'].iloc[0]} weighs {text.listed(named) or 'no kernel'} significantly "
            "more than on shuffled labels. That allows for the number of kernels, and tests against no signal at all."
        )
    return sentences[:MOST_TOLD]
