"""How a config names a data set, and how to read its file."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mklrun.base import Count, NonNegative, Spec

TaskName = Literal["classification", "regression"]
Format = Literal["csv", "libsvm", "arff", "npz", "mat", "parquet", "excel"]
SyntheticName = Literal[
    "gaussian_mixture", "friedman", "weston_linear", "weston_nonlinear", "ridge_hard_instance", "kmeans_hard_instance"
]
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}


class ReadOptions(Spec):
    """What settles an ambiguous file."""

    format: Format | None = None
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    encoding: str = "utf-8-sig"
    skip_rows: Annotated[int, Field(ge=0)] | list[Count] = 0  # so many lines at the top, or these line numbers
    sheet: str | None = None
    zero_based: bool | None = None

    @field_validator("sep")
    @classmethod
    def _one_character(cls, sep: str | None) -> str | None:
        sep = sep and SEPARATOR_NAMES.get(sep.lower(), sep)
        if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
            raise ValueError("give one character, or comma, semicolon, tab or space")
        return sep

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError("this is not a known encoding; try utf-8, utf-16, cp1252 or latin-1") from None
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


class DataSpec(ReadOptions):
    name: Annotated[str, Field(min_length=1)] | None = None
    source: str | None = None  # the set to find by name, if `name` is only a title
    path: str | None = None
    test_path: str | None = None
    views: Annotated[dict[str, str], Field(min_length=1)] | None = None
    openml: Count | None = None
    synthetic: SyntheticName | None = None

    task: TaskName | None = None
    label: str | None = None
    classes: Annotated[list[str], Field(min_length=2)] | None = None
    positive: list[str] = []  # these classes against the rest, as a two-class problem
    groups: str | None = None
    drop: list[str] = []
    categorical: list[str] = []
    text: list[str] = []

    n: Annotated[int, Field(ge=4, le=10_000_000)] | None = None
    d: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    k: Annotated[int, Field(ge=1, le=1000)] | None = None
    separation: NonNegative | None = None
    epsilon: Annotated[float, Field(ge=1e-3, le=0.5)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"path" if "." in given or "/" in given else "name": given}
        return given

    @field_validator("label", "groups", "drop", "categorical", "text", "classes", "positive", mode="before")
    @classmethod
    def _as_text(cls, given: Any, info: Any) -> Any:
        if info.field_name in ("label", "groups") or given is None:
            return str(given) if isinstance(given, int) else given
        return [
            str(item) if isinstance(item, int) else item for item in (given if isinstance(given, list) else [given])
        ]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [key for key in ("source", "path", "views", "openml", "synthetic") if getattr(self, key)]
        if len(sources) > 1 or not (sources or self.name):
            raise ValueError("give one of `source`, `path`, `views`, `openml` and `synthetic`, or a `name` alone")
        if self.test_path and not self.path:
            raise ValueError("`test_path` needs `path`")
        for key in ("n", "d", "k", "separation", "epsilon", "seed"):
            if getattr(self, key) is not None and not self.synthetic:
                raise ValueError(f"`{key}` is for synthetic data; to train on fewer rows, set `split.train_size`")
        return self

    @property
    def title(self) -> str:
        """What the `dataset` column shows."""
        if named := self.name or self.source or self.synthetic or (self.openml and f"openml-{self.openml}"):
            return named
        if self.views:
            return "+".join(self.views)
        file = str(self.path).replace("\\", "/").rpartition("/")[2].removesuffix(".gz")
        return file.rpartition(".")[0] or file
