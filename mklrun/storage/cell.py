"""A finished cell, as it is stored in `cells/`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from mklrun.storage.archive import model_digest
from mklrun.storage.columns import CELL_COLUMNS
from mklrun.storage.files import Plain
from mklrun.storage.manifest import FORMAT
from mklrun.storage.migrate.cells import upgraded_cell

ANSWERED = ("ok", "not_separable", "skipped")  # the last is for shuffled labels that leave a split without a class
ABLATIONS = ("ablations", "ablation_predictions")
PORTRAITS = ("alignments", "map")  # of the first split's fits
DETAILS = ("predictions", "feature_weights", "shares", "targets", *ABLATIONS, *PORTRAITS)
REFIT = -1  # the split number of a model trained on all rows
MALFORMED = (KeyError, TypeError, AttributeError)
Row = dict[str, Any]  # of a table, by column
Listing = tuple[Sequence[str], Sequence[str | None]]  # the short name and the view of each kernel that a study lists


class Fault(NamedTuple):
    """The first error that a cell met."""

    message: str
    bad_input: bool


class MachineWeights(NamedTuple):
    """What one kernel machine learned. Each list has an item for each kernel or parameter."""

    class_name: str | None  # if the class has the machine to itself
    kernels: list[str]
    theta: list[float]
    indices: list[int | None]  # from 1, among the kernels that the study lists; None for any other
    variance_shares: list[float] | None = None  # of the targets' variance, if the method estimates them

    def to_plain(self) -> Plain:
        """What the cell's file holds of it."""
        plain = {"class": self.class_name, "kernels": self.kernels, "theta": self.theta, "indices": self.indices}
        return plain | ({"variance_shares": self.variance_shares} if self.variance_shares else {})


@dataclass(frozen=True)
class CellRecord:
    """One fit, with its rows of each table."""

    key: str
    cell: Row  # the columns that name it
    resolved: Plain  # all that its numbers depend on
    row: Row  # its other columns of results.csv
    bounds: list[Row]
    weights: list[MachineWeights]
    kernels: list[Row] = field(default_factory=list)
    classes: list[Row] = field(default_factory=list)
    computed: dict[str, str] = field(default_factory=dict)  # for each metric, bound and detail: its code and options
    layout: str | None = None  # a digest of how its model reads new files
    model_digest: str | None = None
    has_predictor: bool = False
    fault: Fault | None = None
    details: dict[str, Any] = field(default_factory=dict)  # by the names in DETAILS
    # The rest is not stored.
    format: int = FORMAT  # of the file that it was read from
    unresolved: Plain | None = None  # what identifies it until its study is known, if `resolved` does not
    listing: Listing | None = None  # what the indices of its weights refer to

    @classmethod
    def from_plain(cls, stored: Plain) -> Self:
        """The record in a file of any format. It raises one of MALFORMED if something is missing."""
        plain = upgraded_cell(stored)
        weights = [
            MachineWeights(part["class"], part["kernels"], part["theta"], part["indices"], part.get("variance_shares"))
            for part in plain["weights"]
        ]
        needs = [
            (plain["cell"], CELL_COLUMNS),
            (plain["row"], ("status", "message", "n_train", "n_test")),
            *((bound, ("bound", "note")) for bound in plain["bounds"]),
            *((kernel, ("kernel",)) for kernel in plain["kernels"]),
        ]
        if not all(column in row for row, columns in needs for column in columns):
            raise KeyError("a row lacks a column")
        fields = {name: plain[name] for name in STORED_FIELDS}
        fields |= {"weights": weights, "fault": plain["fault"] and Fault(**plain["fault"])}
        details = {name: plain[name] for name in DETAILS if name in plain}
        return cls(**fields, details=details, format=plain.get("format", FORMAT), unresolved=plain.get("unresolved"))

    def to_plain(self) -> Plain:
        """What its file holds."""
        plain = {name: getattr(self, name) for name in STORED_FIELDS}
        plain["weights"] = [machine.to_plain() for machine in self.weights]
        plain["fault"] = self.fault and self.fault._asdict()
        arrays = self.details.get("targets")  # they have a file of their own
        return plain | self.details | ({"targets": model_digest(arrays)} if isinstance(arrays, bytes) else {})

    @property
    def status(self) -> str:
        """One of ANSWERED, `not_converged` or `failed`."""
        return self.row["status"]

    @property
    def model(self) -> str | None:
        """The path of its saved model in the run folder."""
        return self.row.get("model")

    @property
    def predictions(self) -> Plain | None:
        """Those of its test rows, if it kept them."""
        return self.details.get("predictions")

    @property
    def is_refit(self) -> bool:
        """Whether it was trained on all rows. No table shows such a cell."""
        return self.cell["split"] == REFIT

    @property
    def title(self) -> str:
        """What a message calls it."""
        return ", ".join(f"{name} {value}" for name, value in self.cell.items() if value is not None)


def by_setting(records: Sequence[CellRecord], *without: str) -> Iterable[tuple[Row, list[CellRecord]]]:
    """The records that differ only in these columns. A C that follows from lambda varies with the split."""
    settings: dict[str, tuple[Row, list[CellRecord]]] = {}
    for record in records:
        cell = {key: value for key, value in record.cell.items() if key not in without}
        cell |= {"C": None} if cell["lambda"] else {}
        settings.setdefault(repr(cell), (cell, []))[1].append(record)
    return settings.values()


STORED_FIELDS = (
    *("key", "cell", "resolved", "row", "bounds", "weights", "kernels", "classes"),
    *("computed", "layout", "model_digest", "has_predictor", "fault"),
)
