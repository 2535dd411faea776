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
@options.extensions
@options.reading
def predict(
    model: Path,
    data: tuple[str, ...],
    scores: bool,
    kernels: tuple[Path, ...],
    join: Any,
    extensions: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Print a saved model's predictions for DATA as CSV.

    For several views, give VIEW=FILE for each. A model of precomputed kernels alone needs no DATA.
    """
    from mklrun.extensions import load_extensions
    from mklrun.results.files import to_csv
    from mklrun.runner.predict import files_by_view, predictions, read_model

    loaded = read_model(model, load_extensions(extensions))
    if loaded.about["status"] != "ok":
        say(f"warning: {model}: the fit of this model did not converge.")
    frame = predictions(loaded, files_by_view(loaded, data), options.read_options(reading), kernels, scores, say, join)
    if loaded.about.get("id") or (join or loaded.about.get("join")) in ("inner", "outer"):  # a join can change the rows
        frame = frame.reset_index(names="id")
    click.echo(to_csv(frame).encode(), nl=False)
