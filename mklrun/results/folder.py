"""A run folder while a study runs: its lock, and the cells that are finished."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mklrun.base import InputError
from mklrun.results.files import write_atomically

TABLES = (
    *("results.csv", "bounds.csv", "weights.csv", "kernels.csv", "assignments.csv", "classes.csv"),
    *("predictions.csv", "splits.csv", "feature_weights.csv", "permuted.csv"),
)
REPORT = (
    *("summary.csv", "comparisons.csv", "exponents.csv", "rates.csv", "permutations.csv", "groups.csv"),
    *("confusion.csv", "weights_summary.csv", "view_weights.csv", "report.html"),
)
DERIVED = (*TABLES, *REPORT, "plots")
SEAL = ".reported"  # a digest of the report and of the files that it was made from, then the figures' names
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
        self.discard_report()
        self.discard_tables()

    def discard_tables(self) -> None:
        for name in TABLES:
            (self.path / name).unlink(missing_ok=True)

    def discard_report(self) -> None:
        for path in (self.path / SEAL, *self._report_files()):
            path.unlink(missing_ok=True)

    def _report_files(self) -> list[Path]:
        """Of the files in plots/, ours are those that the seal names, and those that come in all three formats."""
        pngs = sorted(self.path.glob("plots/*.png"))
        figures = [[png.with_suffix(suffix) for suffix in (".png", ".pdf", ".svg")] for png in pngs]
        ours = {path for formats in figures if all(map(Path.exists, formats)) for path in formats}
        named = set(self._stored_seal().splitlines())
        ours.update(path for path in self.path.glob("plots/*") if os.fsencode(path.name) in named)
        return [*sorted(ours), *(self.path / name for name in REPORT)]

    def _stored_seal(self) -> bytes:
        return (self.path / SEAL).read_bytes() if (self.path / SEAL).exists() else b""

    def _seal(self) -> bytes:
        digest, report = hashlib.sha256(), self._report_files()
        for path in filter(Path.exists, (*(self.path / name for name in ("run.json", *TABLES)), *report)):
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
        figures = [os.fsencode(path.name) for path in report if path.parent != self.path]
        return b"\n".join([digest.hexdigest().encode(), *figures])

    def update_report(self, write: Callable[[], None]) -> None:
        """Write the report again, unless it is whole and was made from these very tables."""
        if self._stored_seal() != self._seal():
            self.discard_report()
            write()
            write_atomically(self.path / SEAL, self._seal())

    def tidy(self) -> None:
        """Remove what a killed run left half written."""
        for pattern in (".*.tmp", "cells/.*.tmp", "models/.*.tmp", "tracebacks/.*.tmp", "plots/.*.tmp"):
            for path in self.path.glob(pattern):
                path.unlink(missing_ok=True)
