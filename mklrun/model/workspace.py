"""The training rows, and what the fits on them share: kernels, their approximation, warm starts and the solver."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.base.machine import Budget
from mklrun.gram.bank import Bank
from mklrun.gram.centring import centred
from mklrun.gram.learning import learn_kernels, variances
from mklrun.gram.nystrom import Approximated
from mklrun.methods.base import TrainingSet
from mklrun.model.dependence import Dependence
from mklrun.model.sample import Sample
from mklrun.model.spec import ModelSpec
from mklrun.preprocess.preprocessor import Preprocessor
from mklrun.problems.certificate import Answer
from mklrun.solvers.dispatch import Solver
from mklrun.solvers.limits import Limits
from mklrun.tasks.task import Task

REMEMBERED_BANKS = 8  # costly facts are kept about so many sets of kernels

Starts = dict[Hashable, tuple[int, Answer]]  # the last fit of each kind, with its m


@dataclass(frozen=True, eq=False)
class Prepared:
    """What a model learns from the rows before its method runs."""

    preprocessor: Preprocessor
    bank: Bank  # the first m kernels, or their approximations
    approximated: Approximated | None = None
    depends_on: frozenset[Dependence] = frozenset()
    facts: dict[Hashable, Any] = field(default_factory=dict)  # about the kernels, for every m: bounds keep spectra here
    setup_queries: int = 0  # the kernel entries that building the approximation took

    @property
    def queries(self) -> int:
        """How many entries of the exact kernels have been evaluated."""
        return (self.approximated or self.bank).queries


class KernelCache:
    """The one set of kernels that is held, with its one approximation. The memory budget allows no second."""

    def __init__(self) -> None:
        self.facts: dict[Hashable, dict[Hashable, Any]] = {}
        self.release()

    def release(self) -> None:
        """Let the kernels go. The facts about them stay."""
        self.key: Hashable = None
        self.held: tuple[Preprocessor, Bank] | None = None
        self.approximated: Approximated | None = None

    def facts_about(self, key: Hashable) -> dict[Hashable, Any]:
        """The costly results that are kept about one set of kernels. Callers add to them."""
        if key not in self.facts and len(self.facts) >= REMEMBERED_BANKS:
            del self.facts[next(iter(self.facts))]
        return self.facts.setdefault(key, {})


@dataclass(eq=False)
class Workspace:
    """Scaling, widths and normalisation are learned from `calibration` if it is given, and else from `train`."""

    train: Sample
    task: Task
    solver: Solver
    budget: Budget
    seed: tuple[int, ...]
    calibration: Sample | None = None
    centring_rows: Array | None = None  # if kernels are centred on only some of the training rows
    most_kernels: int = 0  # so many are learned at once, for the later fits of a sweep
    has_gaps: bool = False  # rows of this population, here or elsewhere, have missing values that are filled in
    limits: Limits | None = None  # if not given, each fit gets the solver's, with a time limit of its own
    fixed: Prepared | None = None  # kernels that every fit is to use as they are
    chain: str = ""  # if given, fits start from one another whatever their method's options, as along a grid
    only_ranks_C: bool = False  # its fits serve to choose C, and nothing else
    starts: Starts = field(default_factory=dict, repr=False)
    cache: KernelCache = field(default_factory=KernelCache, repr=False)

    @cached_property
    def targets(self) -> Array:
        """Those of the training rows, (outputs, n)."""
        return self.task.targets(np.asarray(self.train.y))

    def row_weights(self, spec: ModelSpec) -> Array | None:
        """The rows' own weights, times those that are stated for their classes."""
        if spec.class_weights is None:
            return self.train.weights
        by_class = np.array(spec.class_weights)[np.asarray(self.train.y)]
        return by_class if self.train.weights is None else by_class * self.train.weights

    @cached_property
    def deviation(self) -> float:
        """The unit of the targets."""
        return self.task.deviation(self.targets, self.train.weights)

    def reads_labels(self, spec: ModelSpec) -> bool:
        """Whether the model's preprocessing reads the labels of the training rows."""
        return not self.calibration and any(step.reads_labels for step in spec.preprocess)

    def folds_share_kernels(self, spec: ModelSpec) -> bool:
        """Whether a fold may use the kernels of all rows. Not if they know its labels, or are centred on just these."""
        lacks_views = any(lacking.any() for lacking in self.train.features.absent.values())
        return not (lacks_views or self._folds_must_relearn(spec))

    def _folds_must_relearn(self, spec: ModelSpec) -> bool:
        """Rows that were cleared of confounds together are anti-correlated, which would bias a held-out score."""
        selects = not self.calibration and any(step.selects for step in spec.preprocess)
        return selects or self.reads_labels(spec) or self.train.confounds is not None

    def cost_unit(self, spec: ModelSpec) -> float:
        """The C that 1 stands for on a kernel of variance 1: the units of the target and of the weights cancel."""
        return spec.loss.cost_unit(self.deviation) * len(self.train) / self.train.total_weight

    def kernel_variance(self, spec: ModelSpec) -> float:
        """The variance of the kernel which the model fits with, roughly. Scaling it is the same as scaling C."""
        if not spec.method.uses_base_kernels:
            return 1.0
        preprocessor, bank = self.exact_kernels(spec)
        bank = bank.select(slice(spec.m))
        known_variances = self.cache.facts_about(self.cache.key).setdefault("variances", [])
        new = bank.kernels[len(known_variances) :]
        seen = self.calibration.points(preprocessor) if self.calibration else bank.points
        measured = iter(variances([kernel for kernel in new if kernel.variance is None], seen, self.budget))
        known_variances += [next(measured) if kernel.variance is None else kernel.variance for kernel in new]
        return spec.method.kernel_variance(np.array(known_variances[: spec.m]), bank.mean_diagonals) or 1.0

    def auto_unit(self, spec: ModelSpec) -> float:
        """The C that 1 stands for under `C: auto`."""
        return self.cost_unit(spec) / self.kernel_variance(spec)

    def training_set(self, spec: ModelSpec, prepared: Prepared) -> TrainingSet:
        """What the model's method is given."""
        return TrainingSet(
            prepared.bank,
            self.task,
            self.targets,
            spec.loss,
            spec.stated_C(self.train.total_weight) or 1.0,
            spec.intercept,
            self.solver,
            self.limits or self.solver.limits(),
            balanced=spec.balanced,
            seed=self.seed,
            groups=self.train.groups,
            feature_names=prepared.preprocessor.column_names,
            row_weights=self.row_weights(spec),
            metric=spec.metric,
            C_is_open=spec.C_is_open,
            only_ranks_C=self.only_ranks_C,
            cost_unit=self.cost_unit(spec),
            relearn=partial(self._bank_learned_from, spec) if self._folds_must_relearn(spec) else None,
        )

    def _bank_learned_from(self, spec: ModelSpec, rows: Array) -> Bank:
        budget = replace(self.budget, memory=self.budget.memory // 2)  # the kernels of all rows are still held
        apart = replace(self.apart(self.train), budget=budget, most_kernels=0)
        apart.calibration = self.calibration or self.train[rows]
        apart.centring_rows = None if self.train.confounds is None else rows
        return apart.prepare(spec).bank

    def subset(self, rows: Array, limits: Limits | None = None) -> "Workspace":
        """A workspace on some of the rows. Unless the kernels are `fixed`, it learns its own, and ours are let go."""
        fixed = self.fixed and replace(self.fixed, bank=self.fixed.bank.restrict(rows), facts={}, setup_queries=0)
        if not fixed:
            self.release()
        fresh: dict[str, Any] = {"starts": {}, "cache": KernelCache(), "most_kernels": 0}
        return replace(self, train=self.train[rows], limits=limits or self.limits, fixed=fixed, **fresh)

    def apart(self, train: Sample) -> "Workspace":
        """A workspace on these rows that shares no kernel, warm start or solver with this one."""
        return replace(
            self, train=train, solver=Solver(self.solver.options), fixed=None, starts={}, cache=KernelCache()
        )

    def release(self) -> None:
        """Free the memory of the kernels, and of what the solver keeps about them."""
        self.cache.release()
        self.solver.forget()

    def prepare(self, spec: ModelSpec) -> Prepared:
        """The model's preprocessor and kernels, from the cache if it holds them."""
        if self.fixed:
            return self.fixed
        preprocessor, bank = self.exact_kernels(spec)
        depends_on, first = self._dependence(spec), slice(spec.m)
        if not spec.approximates:
            return Prepared(preprocessor, bank.select(first), None, depends_on, self.cache.facts_about(self.cache.key))
        approximated = self._approximated(spec, bank)
        facts = self.cache.facts_about((self.cache.key, approximated.ridge, approximated.exact.m))
        queries = approximated.queries_to_build(spec.m)
        return Prepared(preprocessor, approximated.bank.select(first), approximated, depends_on, facts, queries)

    def exact_kernels(self, spec: ModelSpec) -> tuple[Preprocessor, Bank]:
        """The preprocessor, and a bank of at least the first m kernels."""
        cache, key = self.cache, self._cache_key(spec)
        if cache.held and cache.key == key and cache.held[1].m >= spec.m:
            return cache.held
        self.release()
        try:
            held = self._learn(spec, max(spec.m, self.most_kernels))
        except Exception:
            if self.most_kernels <= spec.m:
                raise
            self.most_kernels = 0  # the fault may lie in a later kernel, which must not fail this fit
            held = self._learn(spec, spec.m)
        cache.key, cache.held = key, held
        return held

    def borrow_kernels(self, spec: ModelSpec, lender: "Workspace", whole: ModelSpec, kept: Array) -> None:
        """Take the model's kernels from a workspace on the same rows, if that holds them as the `kept` of `whole`."""
        if lender.cache.held and lender.cache.key == lender._cache_key(whole):
            preprocessor, bank = lender.cache.held
            if bank.m >= whole.m:
                self.cache.key, self.cache.held = self._cache_key(spec), (preprocessor, bank.select(kept))

    def _cache_key(self, spec: ModelSpec) -> Hashable:
        """Workspaces that differ only in their labels share a cache."""
        labels = self._targets_to_learn_from.tobytes() if any(step.reads_labels for step in spec.preprocess) else b""
        return spec.kernels, spec.preprocess, labels

    @property
    def _targets_to_learn_from(self) -> Array:
        targets = self.task.targets(np.asarray(self.calibration.y)) if self.calibration else self.targets
        return self.task.responses(targets)

    def _learn(self, spec: ModelSpec, m: int) -> tuple[Preprocessor, Bank]:
        rows = self.calibration or self.train
        preprocessor = Preprocessor.learn(spec.preprocess, rows.features, rows.weights, self._targets_to_learn_from)
        preprocessor = preprocessor.with_confounds(self.train.confounds, self.train.weights)
        points = self.train.points(preprocessor)
        seen = self.calibration.points(preprocessor) if self.calibration else points
        kernels = learn_kernels(spec.kernels.recipes[:m], seen, preprocessor.layout(), self.budget)
        centring = points if self.centring_rows is None else points[self.centring_rows]
        return preprocessor, Bank.of(centred(kernels, spec.kernels.recipes[:m], centring), points, self.budget)

    def _approximated(self, spec: ModelSpec, bank: Bank) -> Approximated:
        assert spec.approximation
        ridge, cache = None, self.cache
        if epsilon := spec.approximation.epsilon:
            # K_θ - K̂_θ ⪯ (ε/C) I, which gives ‖α̂ - α‖ <= ε‖α‖ in ridge regression.
            bank = bank.select(slice(spec.m))
            largest_cost = spec.candidate_costs(self.train.total_weight)[-1] * float(bank.row_weights.max())
            ridge = epsilon / (largest_cost * spec.method.largest_total(bank.mean_diagonals))
        if not cache.approximated or (cache.approximated.ridge, cache.approximated.exact.m) != (ridge, bank.m):
            cache.approximated = None  # so that two sets of features are not held at once
            self.solver.forget()
            cache.approximated = Approximated(bank, spec.approximation, ridge, self.seed)
        return cache.approximated

    def _dependence(self, spec: ModelSpec) -> frozenset[Dependence]:
        features, learned_here = self.train.features, not self.calibration
        recipes = spec.recipes if spec.method.uses_base_kernels else []
        families = [part.family for recipe in recipes for part in recipe.parts]
        numeric = learned_here and (not recipes or any(family.reads == "numbers" for family in families))
        stages = {
            Dependence.LANDMARKS: spec.approximates,
            Dependence.ABSENT_VIEWS: features.absent.keys() & spec.views_read(features),
            Dependence.CENTRING: any(recipe.center for recipe in recipes),
            Dependence.CONFOUNDS: self.train.confounds is not None,
            Dependence.UNDECLARED: not all(family.vouched_for for family in families),
            Dependence.SCALING: numeric and any(step.learns_from_rows for step in spec.preprocess),
            Dependence.LABELS: numeric and self.reads_labels(spec),
            Dependence.ENCODING: numeric and (self.has_gaps or features.names("category")),
            Dependence.KERNELS: learned_here and any(recipe.depends_on_data() for recipe in recipes),
        }
        return frozenset(stage for stage, looked in stages.items() if looked)
