"""A run folder while a study runs: its lock, and the cells that are finished."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mklrun.base import InputError
from mklrun.results.files import write_atomically

DERIVED = (
    *("results.csv", "bounds.csv", "weights.csv", "kernels.csv", "summary.csv", "comparisons.csv", "exponents.csv"),
    *("report.html", "plots", "assignments.csv", "classes.csv", "rates.csv", "predictions.csv", "splits.csv"),
    *("feature_weights.csv", "permuted.csv", "permutations.csv", "groups.csv", "confusion.csv"),
    *("weights_summary.csv", "view_weights.csv"),
)
Record = dict[str, Any]


def traceback_name(key: str) -> str:
    return f"tracebacks/{key}.txt"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock when the process ends, however it ends."""
        from filelock import FileLock, Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is using this folder. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there ({error.strerror}). Choose another --out.") from None
        with lock:
            yield

    def check_not_foreign(self) -> None:
        """Never write over files that no run made."""
        if not (self.path / "run.json").exists():
            for name in (*DERIVED, "config.yaml", "cells", "models"):
                if (self.path / name).exists():
                    raise InputError(f"{self.path}: it holds {name}, but is not a run folder. Choose another --out.")

    def save(self, record: Record, files: Mapping[str, bytes]) -> None:
        """`files` are its model and its traceback. The record goes last, so that it names none that is missing."""
        (self.path / traceback_name(record["key"])).unlink(missing_ok=True)
        for name, content in files.items():
            write_atomically(self.path / name, content)
        write_atomically(self.path / "cells" / f"{record['key']}.json", json.dumps(record))

    def keys(self) -> set[str]:
        return {path.stem for path in self.path.glob("cells/*.json")}

    def load(self, key: str) -> Record | None:
        """None if the file is damaged: the cell is then computed again."""
        try:
            record = json.loads((self.path / "cells" / f"{key}.json").read_bytes())
            return record if record["key"] == key else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def discard(self, key: str) -> None:
        for path in (
            self.path / "cells" / f"{key}.json",
            self.path / traceback_name(key),
            *self.path.glob(f"models/*{key[:8]}*.npz"),
        ):
            path.unlink(missing_ok=True)

    def discard_derived(self) -> None:
        """Of the files in plots/, ours are those that come in all three formats."""
        figures = [
            [png.with_suffix(suffix) for suffix in (".png", ".pdf", ".svg")] for png in self.path.glob("plots/*.png")
        ]
        ours = [path for formats in figures if all(map(Path.exists, formats)) for path in formats]
        for path in (*ours, *(self.path / name for name in DERIVED if name != "plots")):
            path.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Remove what a killed run left half written."""
        for pattern in (".*.tmp", "cells/.*.tmp", "models/.*.tmp", "tracebacks/.*.tmp", "plots/.*.tmp"):
            for path in self.path.glob(pattern):
                path.unlink(missing_ok=True)
