"""The command line. Commands import what they need when they run, which keeps --help quick."""

import atexit
import gc
import sys
from typing import Any

import click

from mklrun.base.memory import ALLOW_MORE, OUT_OF_MEMORY
from mklrun.cli.bounds import bounds
from mklrun.cli.cluster import cluster
from mklrun.cli.configs import check, init, schema
from mklrun.cli.interrupts import prompt_interrupts
from mklrun.cli.mmd import mmd
from mklrun.cli.predict import evaluate, predict
from mklrun.cli.report import report
from mklrun.cli.run import fit, sweep
from mklrun.cli.terminal import say


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from mklrun.base import ExtensionError, InputError

        atexit.register(gc.freeze)  # spares the last search for cycles, which takes half as long as the imports
        gc.set_threshold(50_000)  # at the usual 700, searching the imported modules takes a tenth of a small fit
        for stream in (sys.stdout, sys.stderr):
            getattr(stream, "reconfigure", dict)(errors="backslashreplace")
        try:
            with prompt_interrupts():
                return super().invoke(ctx)
        except (InputError, ExtensionError) as error:
            say(f"error: {error}")
            ctx.exit(2)
        except ImportError as error:
            if "failed to map segment" not in str(error):
                raise
            say(f"error: a library could not be loaded, for lack of memory. {ALLOW_MORE}")
            ctx.exit(1)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, MemoryError) as error:
            cause = OUT_OF_MEMORY if isinstance(error, MemoryError) else error
            say(f"error: {cause}. Finished cells are kept: mend that, and repeat the command to resume.")
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mklrun")
def main() -> None:
    """Multiple kernel learning studies: errors, margins and generalization bounds against the number of kernels.

    Start with `mklrun sweep --kernels 1..64`, or `mklrun init DATA` for a file of your own.
    """


for command in (fit, sweep, check, init, predict, evaluate, report, cluster, mmd, bounds, schema):
    main.add_command(command)
