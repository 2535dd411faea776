"""What a study asks of a cell, what a stored one lacks of that, and adding to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mklrun.base import Flaw
from mklrun.bounds.bound import BaseBound
from mklrun.methods.method import Method
from mklrun.model.ablation import Ablation
from mklrun.runner.ablations import ablations_of
from mklrun.runner.identity import digest_of
from mklrun.runner.inputs import Inputs
from mklrun.storage.cell import ABLATIONS, DETAILS, PORTRAITS, CellRecord, Row
from mklrun.tasks.metrics import Measure, WeightedMetric

MAX_PERMUTED_SHARES = 30_000_000  # that a method's shuffles keep


@dataclass(frozen=True)
class RequestedOutputs:
    """What a study asks of each cell besides its fit. Any of it can be added to a finished cell."""

    bounds: list[BaseBound] = field(default_factory=list)
    metrics: list[Measure] = field(default_factory=list)
    identities: dict[str, str] = field(default_factory=dict)  # by column: each one's code and options
    forced: bool = False
    model: bool = False
    details: tuple[str, ...] = ()
    ablations: tuple[Ablation, ...] = ()

    @classmethod
    def of(cls, inputs: Inputs, predictions: bool, sweeping: bool) -> "RequestedOutputs":
        """What the data set's config asks of the cells of its first split."""
        config = inputs.config
        bounds = config.wanted_bounds
        metrics = [m for m in config.wanted_metrics if m.is_defined_for(inputs.task, config.has_probabilities)]
        if inputs.data.weights is not None and not inputs.data.given_test:  # a test file's rows have none
            metrics += [WeightedMetric(metric=metric) for metric in metrics if metric.takes_weights]
        identities = {metric.column: metric.identity() for metric in metrics}
        identities |= {bound.column: bound_identity(bound, inputs, inputs.sampling_flaws) for bound in bounds}
        details = {} if sweeping else {"feature_weights": ""}
        if inputs.task.has_many_targets:
            details = {} if sweeping else {"targets": digest_of(inputs.task.columns)}
            predictions &= inputs.task.tables_predictions
        names = digest_of([inputs.data.ids.tolist(), inputs.data.group_names, *inputs.data.test_groups])
        if predictions:
            details["predictions"] = names
        if not sweeping and len(inputs.kernels) > 1:
            details |= dict.fromkeys(PORTRAITS, names)
        if ablations := ablations_of(inputs, sweeping):
            details["ablations"] = digest_of([config.importance, config.metric.name, config.metric.identity()])
            if predictions and inputs.is_compared_by_rows:
                details["ablation_predictions"] = details["ablations"] + names
        forced = config.bounds.forced
        return cls(bounds, metrics, identities | details, forced, details=tuple(details), ablations=ablations)

    def for_later_splits(self) -> "RequestedOutputs":
        """Without what only the figures of the first split need."""
        return replace(self, details=tuple(name for name in self.details if name not in PORTRAITS))

    def of_method(self, method: Method) -> "RequestedOutputs":
        """Without the details that the method has none of, so that no fit is repeated for them."""
        lacking = set() if method.combines_base_kernels else {"shares", *ABLATIONS, *PORTRAITS}
        lacking |= {"shares"} if method.fixed_beforehand else set()
        return replace(self, details=tuple(name for name in self.details if name not in lacking))

    def for_permutations(self, inputs: Inputs) -> "RequestedOutputs":
        """Only what the tests of the statistic and of the weights need."""
        metrics = [metric for metric in self.metrics if metric.name in ("error", inputs.config.metric.name)]
        details = tuple(name for name in self.details if name == "predictions")
        if inputs.config.permutations.count * inputs.split_count * len(inputs.kernels) <= MAX_PERMUTED_SHARES:
            details += ("shares",)
        return RequestedOutputs([], metrics, self.identities | {"shares": ""}, details=details)

    def __bool__(self) -> bool:
        return bool(self.bounds or self.metrics or self.model or self.details)

    def lacking_in(self, record: CellRecord) -> "RequestedOutputs":
        """What the record lacks, has from other code, or could not afford before."""
        passing = ("memory", "fault", "cost") if self.forced else ("memory", "fault")
        blocked = {row["bound"] for row in record.bounds if row.get("obstacle") in passing}
        current = {column for column, identity in self.identities.items() if record.computed.get(column) == identity}
        bounds = [bound for bound in self.bounds if bound.name in blocked or bound.column not in current]
        metrics = [metric for metric in self.metrics if metric.column not in current]
        details = tuple(name for name in self.details if name not in current)
        return replace(self, bounds=bounds, metrics=metrics, details=details)


def bound_identity(bound: BaseBound, inputs: Inputs, flaws: Sequence[Flaw]) -> str:
    """What a bound's row depends on that its cell's fit does not. `flaws` are those of the sample."""
    circumstances = [bound.revision(inputs.task, inputs.config.bounds.target_range, inputs.config.bounds.margin)]
    if bound.standing == "certified":
        circumstances += [flaw.reason for flaw in flaws]
    if bound.skips_copies and inputs.independence.has_stray_copies:
        circumstances += ["without copies"]
    if bound.reads_unlabelled:
        circumstances += [inputs.data.unlabelled_digest, *(inputs.independence.unlabelled_flaw or ())]
    return bound.identity() + (digest_of(circumstances) if any(circumstances) else "")


def added_to(earlier: CellRecord, fresh: CellRecord, tol: float) -> CellRecord:
    """The finished record with what a repeated fit computed. Every number that it had, it keeps."""
    if not _same_fit(earlier.row, fresh.row, tol):
        fresh = _doubted(fresh)
    renewed = {*fresh.computed, *(["model"] if fresh.model else [])} - set(DETAILS)
    ceilings = {f"{kind}_{row['bound']}" for row in fresh.bounds for kind in ("aKa", "ratio")}  # go with their bounds
    renewed |= ceilings & set(fresh.row)
    kept = {column: value for column, value in earlier.row.items() if column not in renewed}
    kernels = {row["kernel"]: row for row in fresh.kernels}
    kernels |= {row["kernel"]: kernels.get(row["kernel"], {}) | row for row in earlier.kernels}
    with_model = fresh if fresh.model else earlier
    return replace(
        earlier,
        row=earlier.row | fresh.row | kept | {column: fresh.row.get(column) for column in renewed},
        bounds=list({row["bound"]: row for row in (*earlier.bounds, *fresh.bounds)}.values()),
        kernels=list(kernels.values()),
        classes=fresh.classes or earlier.classes,
        computed=earlier.computed | fresh.computed,
        layout=with_model.layout,
        model_digest=with_model.model_digest,
        fault=fresh.fault,
        details=earlier.details | {name: fresh.details[name] for name in DETAILS if name in fresh.computed},
    )


def _same_fit(earlier: Row, fresh: Row, tol: float) -> bool:
    """Both objectives are within `tol` of the optimum, and a mean squared error within about its root."""
    tolerances = {"objective": 4 * tol, "train_error": math.sqrt(tol), "test_error": math.sqrt(tol)}
    pairs = [(earlier.get(column), fresh.get(column), rel) for column, rel in tolerances.items()]
    return earlier["status"] == fresh["status"] and all(
        math.isclose(old, new, rel_tol=rel, abs_tol=1e-12)
        for old, new, rel in pairs
        if old is not None and new is not None
    )


def _doubted(fresh: CellRecord) -> CellRecord:
    note = "it is of a repeated fit, which did not give this row's figures; use a new folder"
    bounds = [
        row
        | {"note": "; ".join(filter(None, (note, row["note"])))}
        | ({"standing": "plug-in", "remedy": "use a new folder"} if row.get("standing") == "certified" else {})
        for row in fresh.bounds
    ]
    details = fresh.details | dict.fromkeys(("predictions", "targets", *ABLATIONS))  # they are of the other fit
    return replace(fresh, bounds=bounds, details=details)
