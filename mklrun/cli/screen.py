"""A run's tables and findings on standard output."""

import os
from collections.abc import Iterable

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from mklrun.report import findings, text
from mklrun.report.importance_findings import importance_sentences, permuted_weight_sentences
from mklrun.report.study import AnalysedRun
from mklrun.report.sweep_findings import learning_sentences, sweep_sentences
from mklrun.report.tables import standard
from mklrun.report.tables.importance import importance_table, variance_table
from mklrun.report.tables.sweep import sweep_table
from mklrun.report.tables.tabular import Column, TextTable
from mklrun.report.tables.targets import target_table
from mklrun.storage.run import Run

ASCII = {text.AKA: "aKa", "±": "+-", "Σθ": "sum", "θ": "theta", "δ": "delta", "²": "^2", "↓": "v", "↑": "^"}
GAP = 2
PIPE_WIDTH = 100
MOST_GROUPS = 20


def show_run(run: Run) -> None:
    """Print a run's main tables and findings."""
    study, screen = AnalysedRun.of(run), Screen()
    for name in study.datasets:
        swept = sweep_table(study, name)
        screen.tables((swept or standard.fit_table(study, name)) + target_table(study, name))
        screen.tables(importance_table(study, name, True) + variance_table(study, name))
        screen.tables([] if swept else standard.norm_table(study, name) + standard.bound_table(study, name, True))
        screen.say(standard.missing_bound_sentences(study, name))
        screen.tables(table for table in standard.group_table(study, name) if len(table.rows) <= MOST_GROUPS)
    if len(study.datasets) > 1:
        screen.tables(standard.overview_table(study))
    if len(run.bounds) and not run.manifest.named_bounds:
        screen.say(["bounds.csv has every bound; its note column says why one is empty.", ""])
    for row in (row for table in standard.problem_table(study) for row in table.rows):
        *place, status, count, m, reason = row
        screen.say([f"{status}: {', '.join(place)}, m = {m} ({text.counted(int(count), 'cell')}). {reason}"], "yellow")
    screen.say(findings.caution_sentences(study), "yellow")
    screen.say(sweep_sentences(study))
    screen.say(findings.comparison_sentences(study) + learning_sentences(study) + findings.across_sentences(study))
    screen.say(findings.permutation_sentences(study) + importance_sentences(study) + permuted_weight_sentences(study))


class Screen:
    """Standard output, at its width and in its encoding."""

    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not (self.console.is_terminal or "COLUMNS" in os.environ):
            self.console.width = PIPE_WIDTH

    def plain(self, words: str) -> str:
        """Text that the terminal can encode, and will not act on."""
        words, encoding = text.printable(words), self.console.encoding
        if not encoding.startswith("utf"):
            for symbol, spelling in ASCII.items():
                words = words.replace(symbol, spelling)
        return words.encode(encoding, "backslashreplace").decode(encoding)

    def say(self, sentences: Iterable[str], style: str = "") -> None:
        """Print each sentence on a line, in a style of Rich's."""
        for sentence in sentences:
            self.console.print(Text(self.plain(sentence), style), soft_wrap=True)

    def width(self, column: Column) -> int:
        """The characters that a column takes. Words fold at a third of the screen; numbers never do."""
        widest = max(cell_len(self.plain(cell)) for cell in (column.heading, column.subheading, *column.cells))
        return min(widest, max(8, self.console.width // (2 if column.numeric else 3)))

    def tables(self, tables: Iterable[TextTable]) -> None:
        """Print each table, in parts if it is too wide."""
        for table in tables:
            self.say([table.title], "bold")
            room = self.console.width + GAP - sum(self.width(column) + GAP for column in table.keys)
            for position, part in enumerate(table.parts([self.width(column) + GAP for column in table.values], room)):
                if position:
                    self.say([""])
                self.console.print(self._drawn(part), crop=False)
            self.say(table.notes, "dim")
            self.say([""])

    def _drawn(self, table: TextTable) -> rich.table.Table:
        rule = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)
        style = box.SIMPLE_HEAD if self.console.encoding.startswith("utf") else rule
        drawn = rich.table.Table(box=style, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0))
        for column in table.columns:
            heading = Text("\n".join(self.plain(line) for line in (column.heading, column.subheading) if line))
            justify = "right" if column.numeric else "left"
            drawn.add_column(heading, justify=justify, overflow="fold", max_width=self.width(column))  # type: ignore[arg-type]
        for row in table.rows:
            if any(row[len(table.keys) :]):
                drawn.add_row(*(Text(self.plain(cell)) for cell in row))
        return drawn
