"""`mklrun predict`."""

from pathlib import Path
from typing import Any

import click

from mklrun.cli import options
from mklrun.cli.terminal import say


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("data", nargs=-1, type=click.Path())
@click.option("--scores", is_flag=True, help="Add the decision values.")
@click.option(
    "--kernel", "kernels", multiple=True, type=options.FILE, help="A precomputed kernel: new rows by original rows."
)
@click.option(
    "--join",
    type=click.Choice(["exact", "inner", "outer", "position"]),
    help="How the rows of several files are paired.  [default: as in the study]",
)
@options.reading
def predict(
    model: Path, data: tuple[str, ...], scores: bool, kernels: tuple[Path, ...], join: Any, **reading: Any
) -> None:
    """Print a saved model's predictions for DATA as CSV.

    For several views, give VIEW=FILE for each. A model of precomputed kernels alone needs no DATA.
    """
    from mklrun.results.files import to_csv
    from mklrun.runner.predict import load_model, predict_file

    loaded = load_model(model)
    if loaded.about["status"] != "ok":
        say(f"warning: {model}: the fit of this model did not converge.")
    click.echo(
        to_csv(predict_file(loaded, data, options.read_options(reading), kernels, scores, say, join)).encode(), nl=False
    )
