"""Small problems and studies, built as a config would build them."""

from functools import cache

import numpy as np
import yaml
from click.testing import CliRunner
from pydantic import TypeAdapter

from mklrun.base.machine import Budget
from mklrun.cli import main
from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec
from mklrun.gram.bank import Bank
from mklrun.gram.learning import learn_kernels
from mklrun.kernels.entries import AnyEntry, Columns
from mklrun.kernels.listing import KernelList
from mklrun.kernels.points import Points
from mklrun.methods.catalogue import AnyMethod
from mklrun.preprocess.catalogue import STEPS, Preprocessing
from mklrun.preprocess.preprocessor import Preprocessor
from mklrun.problems.losses import LOSSES
from mklrun.problems.problem import Problem, Subproblem
from mklrun.solvers.dispatch import Solver, SolverOptions
from mklrun.tasks.classification import Classification
from mklrun.tasks.regression import Regression
from mklrun.tasks.survival import Survival

ENTRIES, METHOD = TypeAdapter(list[AnyEntry]), TypeAdapter(AnyMethod)
ROW_LOSSES = [name for name in LOSSES if name != "cox"]  # the sums over rows. Cox's is tested in tasks/
FORMER_DEFAULTS = ("--set", "model.C=1", "--set", "normalize=trace")  # on which the folders in stored/ rely


def random_rbf(count, features=4):
    return {"type": "rbf", "gamma": {"log_uniform": [0.05, 1]}, "features": {"random": features}, "count": count}


@cache
def real_data(name, n=None):
    """Shuffled, standardised rows. Two classes become ±1, and a regression target is standardised."""
    data = load_dataset(DataSpec(name=name))
    rows = np.random.default_rng(0).permutation(len(data))[:n]
    X, y = data.features.numbers[rows], data.y[rows]
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return X, (y - y.mean()) / y.std() if not data.classes else 2.0 * y - 1 if len(data.classes) == 2 else y


def make_kernels(points, entries, normalize="trace"):
    names = tuple(f"x{j}" for j in range(points.X.shape[1]))
    recipes = KernelList(ENTRIES.validate_python(entries), Columns(names, tuple(points.text)), normalize).recipes
    return learn_kernels(recipes, points, {name: range(j, j + 1) for j, name in enumerate(names)}, Budget())


def make_bank(X, entries, normalize="trace", **budget):
    points = X if isinstance(X, Points) else Points(np.asarray(X, dtype=float))
    return Bank.of(make_kernels(points, entries, normalize), points, Budget(**budget))


def matrices(bank):
    """Straight from each family's formula, without the bank's fast paths."""
    return np.array([kernel.block(bank.points, bank.points) for kernel in bank.kernels])


def make_problem(bank, y, constraint="simplex", loss="hinge", C=1.0, intercept=True):
    targets = np.atleast_2d(np.asarray(y, dtype=float))
    tasks = tuple(
        Subproblem(LOSSES[loss].for_targets(1.0), row, np.full(len(row), float(C)), intercept) for row in targets
    )
    return Problem(bank, tasks, METHOD.validate_python(constraint).weight_set(bank, targets))


def solve(problem, **options):
    return Solver(SolverOptions(**options)).solve(problem)


def with_stated_C(study):
    """The study at C = 1 unless it states C or lambda. Tuning C takes twenty fits or more in place of each one."""
    model = study.get("model", {})
    return study | {"model": model if "lambda" in model else {"C": 1} | model}


def small_study(**changes):
    study = {"datasets": ["heart"], "split": {"train_size": 60, "repeats": 2}, "kernels": [random_rbf(4, 8)]}
    return with_stated_C(study | {"bounds": {"include": ["holdout"]}} | changes)


def write_config(folder, study, name="study.yaml"):
    (folder / name).write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    return folder / name


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def classification(classes=2):
    names = list(map(str, range(classes)))
    return Classification(names, "1" if classes == 2 else None)


def task_of(loss):
    """For a loss or its name: regression, survival, or two classes."""
    if LOSSES.get(loss, loss).name == "cox":
        return Survival()
    return Regression() if LOSSES.get(loss, loss).on_residuals else classification()


def preprocessor(train, step):
    return Preprocessor.learn(Preprocessing((STEPS[step](),)), train)
