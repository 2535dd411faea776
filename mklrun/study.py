"""Run a study from Python."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mklrun.config.load import load_study
from mklrun.results.folder import RunFolder
from mklrun.results.run import Run
from mklrun.runner.executors import Execution
from mklrun.runner.plan import Plan
from mklrun.runner.session import Observer, run_in_folder


class _Warner(Observer):
    def planned(self, plan: Plan) -> None:
        for text in dict.fromkeys(f"{i.data.name}: {warning}" for i in plan.inputs for warning in i.warnings):
            warnings.warn(text, stacklevel=4)


def run_study(
    config: str | Path | Mapping[str, Any],
    *,
    kernels: str | Sequence[int] | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Run a config file or dict, and return its results.csv.

    With `kernels` (such as "1..64"), or the config's `sweep`, this is `mklrun sweep`, and else `mklrun fit`. With `out`
    it keeps a run folder there, and resumes from it. Bad input raises InputError.
    """
    study = load_study(
        config, sweep=kernels if kernels is None or isinstance(kernels, str) else ",".join(map(str, kernels))
    )

    def report(run: Run) -> None:
        if out is not None:
            from mklrun.report.build import write_report

            write_report(run, Path(out))

    how = Execution(jobs=jobs, force=force, save_models=out is not None)
    with tempfile.TemporaryDirectory() as scratch:
        outcome = run_in_folder(
            study, study.config.sweep is not None, RunFolder(Path(out or scratch)), how, _Warner(), report
        )
    if outcome.unanswered:
        warnings.warn(
            f"{len(outcome.unanswered)} cell(s) failed or did not converge: see `status` and `message`.", stacklevel=2
        )
    return outcome.run.results
