"""Each method against `uniform`: within a data set, paired by split, and then across data sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mklrun.report import statistics
from mklrun.report.summary import METHOD, at_largest_m, groups, is_redrawn
from mklrun.results.run import Run

REFERENCE = "uniform"
COLUMNS = (
    *("method", "reference", "test", "pairs", "error", "reference_error", "difference", "low", "high"),
    *("statistic", "p", "p_holm", "p_holm_run", "verdict", "wins", "ties", "losses", "mean_rank", "note"),
)
NO_EVIDENCE = "no evidence of a difference"
UNTESTED = "not tested"
Row = dict[str, Any]


def compare(run: Run, cells: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    point = ["dataset", *run.varied, "m"]
    columns = [*point, *METHOD, *COLUMNS]
    rows = []
    for values, group in groups(cells[[*point, *METHOD, "split", "method", *_READ]], point):
        rows += _corrected(
            [values | row for row in _paired(group.to_dict("records"), is_redrawn(run, values["dataset"]))]
        )
    for row, p in zip(rows, statistics.holm(np.array([row["p"] for row in rows])), strict=True):
        row["p_holm_run"] = p
    paired = pd.DataFrame(rows, columns=columns)

    distinct = _distinct_datasets(run)
    last = at_largest_m(paired[paired["dataset"].isin(distinct)], run.varied)
    for values, group in groups(last, run.varied):
        rows += _corrected([values | row for row in _signed_ranks(group)])
    for values, group in groups(at_largest_m(summary[summary["dataset"].isin(distinct)], run.varied), run.varied):
        rows += [values | row for row in _ranks(group)]
    counts = dict.fromkeys(("m", "pairs", "wins", "ties", "losses"), "Int64")
    return pd.DataFrame(rows, columns=columns).astype(counts)


_READ = ("status", "test_error", "n_train", "n_test")


def _paired(cells: list[Row], redrawn: bool) -> Iterator[Row]:
    methods: dict[str, list[Row]] = {}
    for cell in cells:
        methods.setdefault(cell["method"], []).append(cell)
    references = [rows for rows in methods.values() if rows[0]["constraint"] == REFERENCE]
    for rows in methods.values():
        if (first := rows[0])["constraint"] != REFERENCE:
            for reference in references:
                if _comparable(first, reference[0]) and (row := _difference(rows, reference, redrawn)):
                    yield {key: first[key] for key in (*METHOD, "method")} | row


def _comparable(method: Row, reference: Row) -> bool:
    """A method with no loss or no C of its own meets `uniform` at each of them."""
    return all(pd.isna(method[key]) or method[key] == reference[key] for key in METHOD[1:])


def _difference(method: list[Row], reference: list[Row], redrawn: bool) -> Row | None:
    ours, theirs = (
        {cell["split"]: cell for cell in rows if cell["status"] == "ok" and np.isfinite(cell["test_error"])}
        for rows in (method, reference)
    )
    if not (splits := sorted(ours.keys() & theirs.keys())):
        return None
    a, b = (np.array([cells[split]["test_error"] for split in splits]) for cells in (ours, theirs))
    n_test, n_train = (sum(theirs[split][key] for split in splits) for key in ("n_test", "n_train"))
    differences = np.where(np.isclose(a, b, rtol=1e-12, atol=0), 0.0, a - b)
    found = statistics.t_test(differences, overlap=0 if redrawn else n_test / n_train)
    notes = ["the repeats are independent, so this is the plain paired t-test"] if redrawn else []
    if np.isnan(found.p):
        notes.append("one split gives no test" if len(splits) == 1 else "the difference is the same in every split")
    if missing := len({cell["split"] for cell in method + reference}) - len(splits):
        notes.append(f"{missing} of {missing + len(splits)} splits left out for lack of an answer")
    return _tally(differences) | {
        "reference": reference[0]["method"],
        "test": "nadeau_bengio",
        "error": a.mean(),
        "reference_error": b.mean(),
        "difference": found.mean if abs(found.mean) > 1e-12 * b.mean() else 0.0,
        "low": found.low,
        "high": found.high,
        "statistic": found.statistic,
        "p": found.p,
        "note": "; ".join(notes) or None,
    }


def _tally(differences: np.ndarray) -> Row:
    signs = {"wins": differences < 0, "ties": differences == 0, "losses": differences > 0}
    return {"pairs": len(differences)} | {key: int(found.sum()) for key, found in signs.items()}


def _corrected(family: list[Row]) -> list[Row]:
    for row, p in zip(family, statistics.holm(np.array([row["p"] for row in family])), strict=True):
        direction = "better" if row.pop("direction", row["difference"]) < 0 else "worse"
        row |= {"p_holm": p, "verdict": UNTESTED if np.isnan(p) else direction if p < statistics.LEVEL else NO_EVIDENCE}
    return family


def _distinct_datasets(run: Run) -> list[str]:
    """The same rows under a second name are no second piece of evidence."""
    return list({entry["sha256"]: entry["name"] for entry in reversed(run.manifest["datasets"])}.values())


def _signed_ranks(paired: pd.DataFrame) -> Iterator[Row]:
    for names, rows in groups(paired, ["method", "reference"]):
        if len(rows) > 1:
            # Relative differences, because a squared error has the units of its own data set.
            size = (rows["error"] + rows["reference_error"]) / 2
            relative = (rows["difference"] / size.where(size > 0, 1)).round(12)
            statistic, p = statistics.wilcoxon(relative.to_numpy())
            direction = (np.sign(relative) * relative[relative != 0].abs().rank()).sum()
            found = {"difference": relative.median(), "direction": direction, "statistic": statistic, "p": p}
            yield names | _tally(relative.to_numpy()) | found | {"test": "wilcoxon"}


def _ranks(summary: pd.DataFrame) -> Iterator[Row]:
    """Ranks need a full table: a method without an answer in some split of some data set is left out."""
    whole = summary[summary["splits_ok"] == summary["splits"]].dropna(subset="test_error_mean")
    errors = whole.pivot(index="dataset", columns="method", values="test_error_mean").dropna(axis=1)
    if min(errors.shape) < 2:
        return
    errors = errors.map(lambda error: float(f"{error:.12g}"))  # equal counts of mistakes must tie
    for method, rank in errors.rank(axis=1).mean().sort_values(kind="stable").items():
        yield {"test": "rank", "method": method, "pairs": len(errors), "mean_rank": rank}
    if errors.shape[1] > 2:
        statistic, p = statistics.friedman(errors.to_numpy())
        verdict = "the methods differ" if p < statistics.LEVEL else NO_EVIDENCE
        left_out = sorted(set(summary["method"]) - set(errors.columns))
        note = f"not ranked, for lack of an answer somewhere: {'; '.join(left_out)}" if left_out else None
        yield {
            "test": "friedman",
            "pairs": len(errors),
            "statistic": statistic,
            "p": p,
            "verdict": verdict,
            "note": note,
        }
