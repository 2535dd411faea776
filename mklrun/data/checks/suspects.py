"""Which columns are features: not those that name the rows or repeat the label, unless `keep` lists them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from mklrun.base import Array, InputError
from mklrun.data.checks.follow_up import follow_ups
from mklrun.data.checks.id_columns import HEADED, IdColumn, find_id_columns
from mklrun.data.checks.label_copies import recodings
from mklrun.data.features import Features, checked_features, infer_kinds
from mklrun.data.join.assembly import Assembly
from mklrun.data.join.groups import are_leftover_numbers
from mklrun.data.spec import LABELS_VIEW, DataSpec, TimeAndEvent
from mklrun.io.table import Table
from mklrun.tasks.task import Task

IN_INIT = "`init` takes these as --drop and --keep."


@dataclass(frozen=True, eq=False)
class Screened:
    """The features that remain, and what was learned of the other columns."""

    features: Features  # of the training rows
    left_out: dict[str, str]  # unasked, each with what it is
    subject_columns: list[str]  # features or not, in which rows with one value are one subject
    kept_ids: list[str]

    def without(self, columns: dict[str, str]) -> "Screened":
        """Less these features, each with what it is."""
        if not columns:
            return self
        remaining = self.features.only(self.features.kinds.keys() - columns)
        return replace(self, features=remaining, left_out=self.left_out | columns)


def screen_ids(spec: DataSpec, assembly: Assembly, text: Collection[str | None]) -> Screened:
    """The features less the IDs. `text` holds each string kernel's column, or None where it names none."""
    table = assembly.train
    roles = [table.find(name, key) for key, name in (("groups", spec.groups), ("weights", spec.weights)) if name]
    roles += [table.find(name, "confounds") for name in spec.confounds]
    dropped = {column for name in spec.drop for column in table.headed(name) or [table.find(name, "drop")]}
    stated_ids = _stated_ids(spec, assembly)
    asked_for = {name for name, view in assembly.views.items() if view == LABELS_VIEW and spec.features}
    roles = [name for name in roles if name not in asked_for or name != table.lookup(spec.groups or None)]
    of_label = set(assembly.label_columns)
    unused = {*of_label, *roles, *dropped, *assembly.unused}
    categorical = {table.find(name, "categorical") for name in spec.categorical}
    texts = {table.find(name, "text") for name in [*spec.text, *text] if name}
    kinds = infer_kinds(table, [name for name in table.columns if name not in unused], categorical, texts, None in text)
    kept = {table.find(name, "keep") for name in spec.keep}
    for name in sorted((kept | asked_for) & unused - of_label):
        raise InputError(
            f"{table.source}: `{'keep' if name in kept else 'features'}` lists {name!r}, which is no feature: it is "
            "under `drop`, `id`, `groups`, `confounds` or `weights`, or in the labels' file and not under `features`. "
            "Remove it from one of the two."
        )
    kept |= categorical | asked_for

    columns = {name: kind == "category" for name, kind in kinds.items() if kind != "text"}
    columns |= {name: True for name in table.columns if name in unused and name not in of_label and name not in roles}
    columns.pop(str(table.weights), None)
    named = bool(stated_ids) or (assembly.names is not None and not are_leftover_numbers(assembly.names[: len(table)]))
    ids = {} if spec.synthetic else find_id_columns(table, columns, assembly.name_columns, named)
    ids = {name: verdict for name, verdict in ids.items() if verdict.sure or name not in kept}
    if len(kinds) == 1 and not assembly.kernel_rows:  # a lone feature is meant as one, such as x = 1, 2, 3
        ids = {name: verdict for name, verdict in ids.items() if name not in kinds or verdict == HEADED}
    for name, verdict in ids.items():
        if name in kinds and not verdict.sure:
            raise _unclear_id(table, name, verdict)
    left_out = {name: "an ID" for name in ids if name in kinds and name not in kept}
    features = checked_features(table, {name: kinds[name] for name in kinds if name not in left_out}, categorical)
    subjects = [name for name, verdict in ids.items() if verdict.identifies and (verdict.sure or name in dropped)]
    subjects = subjects or [name for name, verdict in ids.items() if verdict.identifies]
    kept_ids = [name for name in ids if name in kept]
    return Screened(features, left_out, list(dict.fromkeys([*stated_ids, *subjects])), kept_ids)


def _stated_ids(spec: DataSpec, assembly: Assembly) -> list[str]:
    """The `id` column of each file."""
    table, labels = assembly.train, spec.labels
    in_views = [name for name in table.columns if name in assembly.unused and name in assembly.views]
    wanted = (labels and labels.id) or spec.id
    in_labels = table.lookup(wanted) if labels else None
    return [*filter(None, [in_labels]), *in_views]


def _unclear_id(table: Table, name: str, verdict: IdColumn) -> InputError:
    origin, heading = table.origins.get(name, (table, name))
    return InputError(
        f"{origin.source}: column {heading!r} may be an ID, since {verdict.evidence}. If it is one, add "
        f"`id: {heading}` or `drop: [{name}]`. If it is a feature, add `keep: [{name}]`. {IN_INIT}"
    )


def screen_label_copies(
    spec: DataSpec, assembly: Assembly, screened: Screened, task: Task, ys: list[Array]
) -> Screened:
    """The features less the label's copies. `ys` are the labels as the file has them, and as `positive` merges them."""
    table, features = assembly.train, screened.features
    kept = {table.find(name, "keep") for name in spec.keep}
    copies = {}
    for coding in [] if spec.synthetic else [coding for y in ys for coding in task.codings(y[: len(table)])]:
        for name, sure in recodings(features, *coding, str(assembly.label)).items():
            if name in kept:
                continue
            if not sure:
                raise InputError(
                    f"{table.origin(name).source}: column {name!r} follows the label {assembly.label!r} without "
                    f"exception. If it was worked out from the label, add `drop: [{name}]`. If it is a feature, add "
                    f"`keep: [{name}]`. {IN_INIT}"
                )
            copies[name] = "a recoding of the label"
    return screened.without(copies)


def screen_follow_up(spec: DataSpec, assembly: Assembly, screened: Screened) -> tuple[Screened, list[str]]:
    """If the label is a time or an event, the features less all such columns, and a warning if it is not both."""
    table, of_label = assembly.train, set(assembly.label_columns)
    pairs = follow_ups(table) if of_label else []
    kept = {table.find(name, "keep") for name in spec.keep}
    own = [pair for pair in pairs if of_label.intersection(pair[:2]) and (kept - of_label).isdisjoint(pair[:2])]
    if not (own or isinstance(spec.label, TimeAndEvent)):
        return screened, []
    kept |= {name for name, view in assembly.views.items() if view == LABELS_VIEW and spec.features}
    names = [name for pair in pairs for name in pair[:2] if name in screened.features.kinds and name not in kept]
    warnings = [
        f"{time!r} and {event!r} look like a follow-up time and its event, and either one alone ignores the censoring. "
        f"For a survival study, write `label: {{time: {time}, event: {event}}}`."
        for time, event, _ in (own[:1] if len(of_label) == 1 else ())
    ]
    return screened.without(dict.fromkeys(names, "part of the follow-up")), warnings


def left_out_notes(table: Table, screened: Screened, has_kernels: bool) -> list[str]:
    """What the opening line says of the columns left out. Refuses a data set that has nothing else."""
    notes = []
    for what in dict.fromkeys(screened.left_out.values()):
        names = [repr(name) for name, reason in screened.left_out.items() if reason == what]
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        notes.append(f"{', '.join(names[:5])}{more} left out as {what}")
    if notes and not (screened.features.kinds or has_kernels):
        raise InputError(
            f"{table.source}: no feature remains, with {' and '.join(notes)}. If one is a real feature, add "
            f"`keep: [{next(iter(screened.left_out))}]`."
        )
    return notes
