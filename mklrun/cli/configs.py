"""`mklrun check`, `mklrun init` and `mklrun schema`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from mklrun.cli import options
from mklrun.cli.terminal import printable, refuse_printing_into


@click.command()
@click.argument("config", type=options.FILE)
@click.option("--kernels", metavar="SPEC", help="Check a sweep over these values of m.")
@options.settings
@options.extensions
def check(config: Path, kernels: str | None, settings: tuple[str, ...], extensions: tuple[Path, ...]) -> None:
    """Validate a config and its data, and print the plan with its memory need."""
    from mklrun.config.load import load_study
    from mklrun.runner.cells import SplitRunner
    from mklrun.runner.plan import Plan

    refuse_printing_into([config, *extensions])
    study = load_study(config, settings, sweep=kernels, extensions=extensions)
    plan, budget = Plan(study, bool(study.config.sweep_sizes)), study.config.solver.budget()
    for batch in (batch for batch in plan.batches if batch.split == 0 and not batch.permuted):
        inputs, specs = batch.inputs, [cell.spec for cell in batch.cells]
        n = SplitRunner(batch, budget).workspace.exact_kernels(specs[-1])[1].n  # learns the kernels, as a run would
        methods = ", ".join(dict.fromkeys(spec.method.label for spec in specs))
        lines = [inputs.describe(), *(f"  warning: {warning}" for warning in inputs.warnings[:10])]
        lines += [f"  with {key} = {value}" for key, value in inputs.varied.items()]
        lines.append(
            f"  {inputs.split_count} split(s) of {n:,} training rows; {len(inputs.kernels):,} kernels; {methods}"
        )
        if (largest := max(specs, key=lambda spec: spec.grid_size)).axes:
            names = ", ".join(axis.name for axis in largest.axes)
            lines.append(f"  cross-validation chooses among up to {largest.grid_size:,} points of {names}")
        if count := inputs.config.permutations.count:
            lines.append(f"  all of it again on {count:,} shuffles of the labels")
        click.echo("\n".join(map(printable, lines)))
    for warning in plan.warnings:
        click.echo(f"warning: {warning}")
    useful = min(plan.useful_memory(), plan.least_memory + budget.memory)
    click.echo(
        f"{plan.cell_count:,} cells. Memory for each job: at least {plan.least_memory / 1e9:.2f} GB, "
        f"at most about {useful / 1e9:.2f} GB."
    )


@click.command()
@click.argument("data", type=options.FILE, nargs=-1)
@click.option(
    "--label",
    help="The label column, or many targets as A,B,C or 'voxel*'.  [default: one named like a label, or the last]",
)
@click.option("--id", "id_column", help="The column that names the rows.  [default: the one that the files share]")
@click.option("--drop", multiple=True, metavar="COLUMN", help="A column that is no feature. Repeatable.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="A feature that looks like an ID or the label. Repeatable."
)
@click.option("--positive", multiple=True, metavar="VALUE", help="A positive class, or a value that means an event.")
@options.reading
def init(
    data: tuple[Path, ...],
    label: str | None,
    id_column: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    positive: tuple[str, ...],
    **reading: Any,
) -> None:
    """Print a commented starter config, for DATA if it is given: one table, or views, labels and kernels to join."""
    from mklrun.config.starter import starter

    refuse_printing_into(data)
    text = starter(data, options.read_options(reading), label, id_column, drop, keep, positive)
    if _printing_here() and (here := Path.cwd()) != here.parent:
        for spelling in (f"{here}{os.sep}", json.dumps(f"{here}{os.sep}", ensure_ascii=False)[1:-1]):
            text = text.replace(f'"{spelling}', '"').replace(f"({spelling}", "(").replace(f" {spelling}", " ")
    click.echo(text.encode(), nl=False)


def _printing_here() -> bool:
    """Whether the config goes to the screen or to a file in this folder. Only then are paths from here right for it."""
    try:
        output = os.fstat(sys.stdout.fileno())
        files = (path for path in Path.cwd().iterdir() if path.is_file())
        return sys.stdout.isatty() or any(os.path.samestat(output, path.stat()) for path in files)
    except OSError:
        return False


@click.command()
@options.extensions
def schema(extensions: tuple[Path, ...]) -> None:
    """Print the JSON Schema of a config, for editors."""
    from mklrun.config.editor_schema import editor_schema
    from mklrun.extend.loading import load_extensions

    refuse_printing_into(extensions)
    click.echo(json.dumps(editor_schema(load_extensions(extensions)), indent=1))
