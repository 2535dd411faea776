"""What the files of a run folder are called, and how they start."""

import codecs
import re
from pathlib import Path, PurePath

from mklrun.storage.migrate import FORMER_SEAL

KEY = re.compile(r"[0-9a-f]{20}")  # of a cell
CORE_TABLES = ("results.csv", "bounds.csv", "weights.csv", "kernels.csv")  # every study has them
TABLES = (
    *CORE_TABLES,
    *("assignments.csv", "classes.csv", "predictions.csv", "splits.csv", "feature_weights.csv", "permuted.csv"),
    *("permuted_weights.csv", "ablations.csv", "ablation_predictions.csv", "alignments.csv", "map.csv"),
    "targets.csv",
)
REPORT = (
    *("summary.csv", "comparisons.csv", "exponents.csv", "rates.csv", "permutations.csv", "groups.csv"),
    *("confusion.csv", "weights_summary.csv", "view_weights.csv", "importance.csv", "report.html"),
)
CONTENTS = ".contents"  # the tables' digests, and which cells they show
LEDGER = ".written"
MARKER = "report.json"  # marks a folder that holds a report and no run
RUN_FILES = ("run.json", "config.yaml", CONTENTS, *TABLES, *REPORT)
# How our files start, by name or suffix. One that still starts so was edited or damaged; any other is the user's.
OPENINGS = {
    LEDGER: b'{"mklrun_wrote": ',
    CONTENTS: b'{"manifest": ',
    MARKER: b'{\n  "mklrun_report_of"',
    "run.json": b'{\n  "format": ',
    "config.yaml": b"format: 1\nname: ",
    ".csv": b"dataset,",
    ".html": b'<!doctype html>\n<html lang="en">',
    ".png": b"\x89PNG\r\n\x1a\n",
    ".pdf": b"%PDF-1.4\n%\xac\xdc \xab\xba",
    ".svg": b'<?xml version="1.0" encoding="utf-8" standalone="no"?>',
}
JSON_MARKS = (b'"checksum": "', b'"varied": [', b'"versions": {')  # these outlast another order of the keys


def cell_name(key: str) -> str:
    """The path of a cell's file in the run folder."""
    return f"cells/{key}.json"


def arrays_name(key: str) -> str:
    """The path of the arrays that a cell of many targets has beside its file."""
    return f"cells/{key}.npz"


def cell_keys(folder: Path) -> set[str]:
    """The keys of the cells that have a file, whole or not."""
    return {path.stem for path in folder.glob("cells/*.json") if KEY.fullmatch(path.stem)}


def traceback_name(key: str) -> str:
    """The path of a cell's traceback in the run folder."""
    return f"tracebacks/{key}.txt"


def is_table(name: str) -> bool:
    """Whether the file is written from the cells when a run ends."""
    return name in (CONTENTS, *TABLES)


def is_of_report(name: str) -> bool:
    """Whether the file belongs to a report."""
    return name in (*REPORT, FORMER_SEAL) or name.startswith("plots/")


def resembles_ours(name: str, content: bytes) -> bool:
    """Whether it starts as our file of that name does. It may be cut short, or have one wrong byte."""
    opening = OPENINGS.get(name) or OPENINGS.get(PurePath(name).suffix)
    if not opening:
        return False
    if opening.startswith(b"{") and any(mark in content for mark in JSON_MARKS):
        return True
    start = content[: 2 * len(opening)].removeprefix(codecs.BOM_UTF8)
    start = start if b"\r" in opening else start.replace(b"\r\n", b"\n")
    wrong_bytes = sum(ours != theirs for ours, theirs in zip(opening, start, strict=False))
    return wrong_bytes <= (len(start) >= len(opening))
