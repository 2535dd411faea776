"""A run folder while a study runs: its lock, and the cells that are finished."""

import errno
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mklrun.base import InputError
from mklrun.storage.archive import is_whole, model_digest
from mklrun.storage.cell import MALFORMED, CellRecord
from mklrun.storage.files import read_checked, with_checksum, write_atomically
from mklrun.storage.ledger import Ledger
from mklrun.storage.manifest import stored_manifest
from mklrun.storage.names import MARKER, RUN_FILES, arrays_name, cell_keys, cell_name, is_of_report, traceback_name

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # as NFS and Lustre may answer
HALF_WRITTEN = re.compile(r"\.[0-9a-f]{32}\.tmp")


@dataclass(frozen=True)
class RunFolder:
    """The folder of a run, which need not exist yet."""

    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. If the file system has locks, this one ends with the process, however that ends."""
        from filelock import FileLock, SoftFileLock, Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self.path / ".lock", fallback_to_soft=False).acquire(timeout=0)
            except OSError as error:  # filelock's own fallback covers only the first of these answers
                if error.errno not in NO_LOCKS:
                    raise
                lock = SoftFileLock(self.path / ".running").acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"{self.path}: another run is using this folder. Wait for it, or choose another --out. "
                f"If none is, a run that was killed left its lock: delete {error.lock_file}."
            ) from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there ({error.strerror}). Choose another --out.") from None
        with lock:
            yield

    def check_free_for_run(self, inputs: Iterable[Path]) -> None:
        """Refuse if a run would write over one of its `inputs`, or over any file that is not ours."""
        ledger = Ledger(self.path)
        # The folder's own config may be run again, and is written back.
        outputs = [self.path / name for name in (*RUN_FILES, *ledger.present(is_of_report)) if name != "config.yaml"]
        outputs = [path for path in outputs if path.exists()]
        for path in filter(Path.exists, inputs):
            if any(map(path.samefile, outputs)):
                raise InputError(
                    f"{path}: the study reads this file, and its run would write there. "
                    "Copy it to another place and read that, or choose another --out."
                )
        if ledger.digest_of(MARKER):  # a run would put training rows into what is to be published
            raise InputError(f"{self.path}: it holds a report, but is not a run folder. Choose another --out.")
        if not (stored_manifest(self.path) or self.keys() or ledger.present(lambda name: True)):
            for name in (*RUN_FILES, "cells", "models"):
                if (self.path / name).exists():
                    raise InputError(f"{self.path}: it holds {name}, but is not a run folder. Choose another --out.")
        ledger.check_free(RUN_FILES)

    @contextmanager
    def telling_of_copies(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Tell of each file of ours that had been changed, and so was copied before it was replaced."""

        def copies() -> set[Path]:
            return {*self.path.glob("*.bak"), *self.path.glob("plots/*.bak")}

        before = copies()
        yield
        for copy in sorted(copies() - before):
            tell(f"A file had changed since mklrun wrote it. What stood there is kept as {copy}.")

    def save(self, record: CellRecord, files: Mapping[str, bytes]) -> None:
        """Store a cell with its model and traceback. The record goes last, so that it names no file that is missing."""
        (self.path / traceback_name(record.key)).unlink(missing_ok=True)
        for name, content in files.items():
            write_atomically(self.path / name, content)
        write_atomically(self.path / cell_name(record.key), with_checksum(record.to_plain()))

    def keys(self) -> set[str]:
        """The keys of the cells that have a file, whole or not."""
        return cell_keys(self.path)

    def load(self, key: str) -> CellRecord | None:
        """The cell, or None if its file is missing or damaged."""
        try:
            record = CellRecord.from_plain(read_checked(self.path / cell_name(key)) or {})
            if digest := record.details.get("targets"):
                record.details["targets"] = (self.path / arrays_name(key)).read_bytes()
        except (*MALFORMED, OSError):
            return None
        if digest and model_digest(record.details["targets"]) != digest:
            return None
        return record if record.key == key else None

    def records(self) -> dict[str, CellRecord]:
        """All the cells that can be read, by key."""
        return {key: record for key in sorted(self.keys()) if (record := self.load(key))}

    def discard(self, keys: Collection[str], keeping: Collection[str | None] = ()) -> None:
        """Delete the cells, and their models but for those in `keeping`."""
        for key in keys:
            if record := self.load(key):
                self.discard_model(record, keeping)
            for name in (cell_name(key), arrays_name(key), traceback_name(key)):
                (self.path / name).unlink(missing_ok=True)

    def discard_model(self, record: CellRecord, keeping: Collection[str | None]) -> None:
        """Delete the record's model, if the file still is that model."""
        path = self.model_path(record)
        if path and record.model not in keeping and is_whole(path, record.model_digest):
            path.unlink()

    def model_path(self, record: CellRecord) -> Path | None:
        """Where the record's model is, if it names a place in `models`."""
        path = self.path / (record.model or "")
        return path if path.parent == self.path / "models" else None

    def tidy(self) -> None:
        """Remove what a killed run left half written."""
        for pattern in (".*.tmp", "cells/.*.tmp", "models/.*.tmp", "tracebacks/.*.tmp", "plots/.*.tmp"):
            for path in self.path.glob(pattern):
                if HALF_WRITTEN.fullmatch(path.name):
                    path.unlink(missing_ok=True)
