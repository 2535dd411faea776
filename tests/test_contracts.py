"""What every listed part must declare, and that a part which declares nothing gets nothing."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pytest
from scipy.special import expit

from mklrun.base import InputError
from mklrun.base.machine import Budget
from mklrun.bounds.assessment import assess
from mklrun.bounds.catalogue import BOUNDS, BoundOptions
from mklrun.bounds.evidence import Evidence
from mklrun.data.features import Features
from mklrun.gram.bank import Bank
from mklrun.gram.nystrom import Approximation
from mklrun.kernels.entries import Columns
from mklrun.kernels.families import FAMILIES, Exponential, Family, FromDistances
from mklrun.kernels.kernel import BaseKernel
from mklrun.kernels.listing import KernelList
from mklrun.kernels.points import Points
from mklrun.kernels.recipes import Recipe
from mklrun.methods.catalogue import METHOD_TYPES, METHODS
from mklrun.methods.constraints import CONSTRAINTS, Constraint, Simplex, Sum
from mklrun.model.checks import check_model
from mklrun.model.dependence import Dependence
from mklrun.model.fitting import fit
from mklrun.model.sample import Sample
from mklrun.model.spec import ModelSpec
from mklrun.model.workspace import Workspace
from mklrun.problems.losses import LOSSES, Loss, Squared, SquaredHinge
from mklrun.problems.sets import Polytope
from mklrun.solvers.backends import BACKENDS, Size
from mklrun.solvers.dispatch import Solver, SolverOptions
from mklrun.storage.migrate import implied_options as implied
from mklrun.tasks.catalogue import TASKS
from mklrun.tasks.metrics import METRICS
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.regression import Regression
from mklrun.tasks.survival import Survival
from tests.helpers import ENTRIES, classification, real_data, task_of

N, D = 40, 3
REQUIRED = {"fixed": {"weights": [1, 2]}, "subset": {"size": 1}}


def model(method, loss, **changes):
    kernels = KernelList(ENTRIES.validate_python([{"type": "rbf", "gamma": [0.1, 1]}]), Columns(tuple("abc")), "trace")
    return replace(ModelSpec(task_of(loss), kernels, 2, method, loss, 1.0, intercept=False), **changes)


def fitted(spec):
    X, y = real_data("diabetes" if spec.loss.on_residuals else "heart", N)
    y = np.tanh(y) if spec.loss.on_residuals else (y > 0).astype(int)
    y = np.c_[np.exp(X[:, 0] + X[:, 7]), y] if spec.task.name == "survival" else y
    train = Sample(Features(dict.fromkeys("abc", "number"), X[:, [0, 3, 4]], {}), y=y)
    return fit(spec, Workspace(train, spec.task, Solver(SolverOptions()), Budget(), (0,)))


def standings(spec, **changes):
    """Of the bounds that have a value."""
    test = {"test_errors": (1, 10), "test_y": np.zeros(10), "test_predictions": Predictions(spec.task, np.eye(10)[:1])}
    evidence = Evidence(spec, replace(fitted(spec), **changes), 0.05, target_range=1, **test)
    found = assess(evidence, BoundOptions().bounds(), BoundOptions())
    return {name: row["standing"] for name, row in found.bounds.items() if row.get("value") is not None}


def certified(spec, **changes):
    return {name for name, standing in standings(spec, **changes).items() if standing == "certified"}


@pytest.mark.parametrize("bound", BOUNDS.values())
def test_a_bound_lists_losses_and_methods_that_exist(bound):
    assert bound.source
    assert set() < set(bound.tasks) <= set(TASKS)
    assert bound.losses is None or set() < set(bound.losses) <= set(LOSSES)
    assert bound.methods is None or set() < set(bound.methods) <= set(METHOD_TYPES)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_a_method_does_what_it_declares_and_its_predictor_gives_its_scores(method, loss):
    method = method(**REQUIRED.get(method.model_fields["type"].default, {}))
    spec = model(method, loss)
    if method.declines(loss, 2) or not spec.task.takes(method):
        with pytest.raises(InputError, match=method.type):
            check_model(spec, (N, D), SolverOptions(), Budget())
        return
    if method.declines_confounds(are_given=False):
        assert not method.declines_confounds(are_given=True)
        return
    found = fitted(spec)
    assert bool(found.baseline) != method.uses_loss
    assert (Dependence.COST in found.depends_on) == method.sets_C
    if found.status == "not_separable":
        assert not loss.soft
        return
    assert (Dependence.OWN_KERNELS in found.depends_on) == method.builds_kernels or method.inner
    assert not method.combines_base_kernels or found.machines[0].problem.bank.kernels == found.training.bank.kernels
    rows = Sample(Features(dict.fromkeys("abc", "number"), found.training.bank.store.context.left.X, {}))
    assert found.predictor.predict(rows, Budget()).scores == pytest.approx(found.training_scores, abs=1e-5)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_every_loss_and_constraint_has_a_backend(constraint, loss):
    weights = constraint(**REQUIRED.get(constraint.model_fields["type"].default, {})).solved_set(2)
    assert SolverOptions().choose(Size(weights, loss, N, 2)).name == "newton"


@pytest.mark.parametrize("metric", METRICS.values())
def test_a_metric_knows_which_way_is_better(metric):
    for task in filter(metric().suits, (classification(), Regression(), Survival())):
        y = np.arange(10) % 2
        labels = np.c_[1 - y, y] if task.name == "survival" else y
        right, wrong = (metric().of(labels, Predictions(task, f, expit(f))) for f in (y[None] - 0.25, 0.25 - y[None]))
        assert right != wrong
        assert (right > wrong) == metric.greater_is_better


def test_a_loss_that_names_no_dual_gets_no_backend():
    class Stub(Loss):
        name = "stub"

    assert all("the loss stub" in b.declines(Size(Sum().solved_set(2), Stub(), N, 2)) for b in BACKENDS.values())


@pytest.mark.parametrize("known", [Squared, SquaredHinge])
def test_a_new_loss_gets_no_bound_of_the_loss_that_it_resembles(known):
    stub = type("Stub", (known,), {"name": "stub"})
    assert certified(model(Sum(), known())) - {"holdout"}
    assert set(standings(model(Sum(), stub()))) <= {"holdout"}


def test_a_new_weight_set_gets_no_backend_and_a_new_constraint_no_bound():
    @dataclass(frozen=True, eq=False)
    class Rounded(Polytope):
        pass

    class Stub(Constraint):
        type: Literal["stub"] = "stub"
        new_shape: bool = False

        def feasible_set(self, m, traces):
            return (Rounded if self.new_shape else Polytope).simplex(np.ones(m))

    with pytest.raises(InputError, match="no backend can solve it"):
        check_model(model(Stub(new_shape=True), LOSSES["hinge"]), (N, D), SolverOptions(), Budget())
    assert set(standings(model(Stub(), LOSSES["hinge"]))) == {"holdout"}


def test_a_new_kernel_is_evaluated_by_its_own_formula_and_counts_as_having_seen_the_rows():
    class Stub(Family):
        type: Literal["stub"] = "stub"

    class Euclidean(Exponential):
        type: Literal["stub"] = "stub"
        metric = "euclidean"

    X = real_data("heart", N)[0]
    family, columns = Euclidean(gamma=0.2), np.arange(X.shape[1])
    bank = Bank.of([BaseKernel.normalized("stub", family, columns, "trace", Points(X))], Points(X), Budget())
    assert bank.matrix(0) == pytest.approx(np.exp(-0.2 * np.linalg.norm(X[:, None] - X, axis=2)))
    assert not family.bounded
    assert Recipe(Stub(), None, "none").depends_on_data()


@pytest.mark.parametrize("stage", Dependence)
def test_a_standing_follows_from_what_the_fit_looked_at(stage):
    spec = model(Simplex(), LOSSES["hinge"])
    clean, looked = certified(spec), certified(spec, depends_on=frozenset({stage}))
    assert {"pac_bayes", "moment_certified", "rademacher_certified"} < clean
    assert looked == {name for name in clean if stage in BOUNDS[name].tolerates}
    of_costs = Dependence.COST, Dependence.COST_UNIT, Dependence.CLASS_WEIGHTS, Dependence.ROW_WEIGHTS
    assert stage in (*of_costs, Dependence.OPTIONS) or looked == {"holdout"}
    assert stage != Dependence.COST_UNIT or "compression" not in looked  # it pays only for a grid fixed beforehand


def test_every_option_says_what_a_cell_of_an_earlier_format_implies():
    def options(part, *exempt):
        exempt = {"type", "name", *exempt}
        return {key for key, field in part.model_fields.items() if not field.is_required()} - exempt

    for family in (*FAMILIES, FromDistances):
        assert options(family, *family.learned) <= implied.KERNELS.get(family.model_fields["type"].default, {}).keys()
    for method in METHODS:
        assert options(method, "constraint") <= implied.METHODS.get(method.model_fields["type"].default, {}).keys()
    for name, loss in LOSSES.items():
        assert options(type(loss)) <= implied.LOSSES.get(name, {}).keys()
    assert options(BoundOptions, "include", "margin") <= implied.BOUNDS.keys()
    assert options(Approximation) <= implied.APPROXIMATION.keys()
