"""Everything that one data set of a study needs, loaded and checked."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mklrun.base import Array
from mklrun.config.schema import Config
from mklrun.data.dataset import Dataset, load_dataset
from mklrun.data.matrices import checked_kernel, digest, read_matrix
from mklrun.data.spec import DataSpec
from mklrun.kernels.entries import Columns, Recipe, count_kernels, expand
from mklrun.kernels.families import Precomputed
from mklrun.kernels.points import MatrixRows
from mklrun.learning.training import Sample


@dataclass(frozen=True, eq=False)
class Inputs:
    config: Config  # as it applies to this data set
    varied: dict[str, Any]
    data: Dataset
    columns: Columns
    kernel_count: int
    needed: int  # so many of the kernels are expanded
    matrices: dict[str, Array]
    digests: dict[str, str]

    @cached_property
    def recipes(self) -> list[Recipe]:
        """On first use, so that a study too large to run is refused before its kernels are listed."""
        return expand(self.config.kernels or [], self.columns, self.config.normalize, self.config.seed, self.needed)

    @property
    def sample(self) -> Sample:
        rows = {key: MatrixRows.whole(matrix) for key, matrix in self.matrices.items()}
        return Sample(self.data.features, rows, self.data.y, self.data.groups)

    @property
    def classes(self) -> int:
        return len(self.data.classes or ())

    @cached_property
    def kernel_digests(self) -> list[str]:
        """Item m - 1 stands for the first m kernels, with their files' contents in place of the paths."""
        running, digests = hashlib.sha256(), []
        for recipe in self.recipes:
            options = {
                key: self.digests[value] if key == "path" else value for key, value in vars(recipe.family).items()
            }
            given = {key: value for key, value in options.items() if key in recipe.family.model_fields_set}
            running.update(repr((sorted(given.items()), recipe.features, recipe.normalize, recipe.label)).encode())
            digests.append(running.hexdigest()[:16])
        return digests


@dataclass
class Loader:
    """Reads each file once, however many variants of the study use it."""

    needs_label: bool = True
    _known: dict[Any, Any] = field(default_factory=dict)

    def _once(self, key: Any, load: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = load()
        return self._known[key]

    def load(self, config: Config, varied: dict[str, Any], m: int | None = None) -> Inputs:
        """`config` has one data set. With `m`, only that many kernels are expanded."""
        (entry,), entries = config.datasets, config.kernels or []
        text = tuple(dict.fromkeys(kernel.column for kernel in entries if kernel.family.reads == "text"))
        arguments = config.seed if entry.synthetic else 0, config.model.task, text, self.needs_label
        spec = entry.model_dump_json(include=set(DataSpec.model_fields))
        data: Dataset = self._once((spec, *arguments), lambda: load_dataset(entry, *arguments))
        columns = Columns(data.features.names("number", "category"), data.features.names("text"))
        count = count_kernels(entries, columns)
        families: list[Any] = [kernel for kernel in entries if kernel.family is Precomputed]
        repaired = {family.path for family in families if family.repair}
        files = {
            path: self._once(
                (path, len(data), path in repaired), partial(_kernel_file, path, len(data), path in repaired)
            )
            for path in dict.fromkeys(family.path for family in families)
        }
        matrices, digests = ({path: found[part] for path, found in files.items()} for part in (0, 1))
        return Inputs(config, varied, data, columns, count, min(m or count, count), matrices, digests)


def _kernel_file(path: str, n: int, repair: bool) -> tuple[Array, str]:
    matrix = read_matrix(Path(path))
    return checked_kernel(path, matrix, n, repair), digest(matrix)
