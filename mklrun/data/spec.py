"""How a config names a data set, and how to read its file."""

import codecs
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, field_validator, model_serializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from mklrun.base import Count, NonNegative, Spec

TaskName = Literal["classification", "regression"]
Format = Literal["csv", "libsvm", "arff", "npz", "mat", "parquet", "excel"]
SyntheticName = Literal[
    "gaussian_mixture", "friedman", "weston_linear", "weston_nonlinear", "ridge_hard_instance", "kmeans_hard_instance"
]
Join = Literal["exact", "inner", "outer", "position"]
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}


def _as_word(given: Any) -> Any:
    return str(given) if isinstance(given, int | float) else given


def _as_words(given: Any) -> Any:
    return given if given is None else [_as_word(item) for item in (given if isinstance(given, list) else [given])]


def _as_word_or_false(given: Any) -> Any:
    word = str(given).lower()  # a config file's true and false come as words
    if word == "true":
        raise ValueError("name the column whose groups a split keeps together, or write false")
    return False if word == "false" else _as_word(given)


Word = Annotated[str, BeforeValidator(_as_word)]
WordOrFalse = Annotated[str | Literal[False] | None, BeforeValidator(_as_word_or_false)]
Words = Annotated[list[str], BeforeValidator(_as_words)]


@dataclass(frozen=True, eq=False)
class Frame:
    """A DataFrame in place of a file. `name` is what messages call it."""

    table: Any
    name: str = "the frame"

    def __str__(self) -> str:
        return self.name


def is_frame(given: Any) -> bool:
    return hasattr(given, "iloc")


def as_frame(given: Any) -> Frame:
    if isinstance(given, Frame):
        return given
    if not is_frame(given):
        raise ValueError("it takes a pandas DataFrame, given to `run_study`. To name a file, use `path`")
    return Frame(given.to_frame(given.name or "label") if given.ndim == 1 else given)


GivenFrame = SkipJsonSchema[
    Annotated[Any, BeforeValidator(as_frame), PlainSerializer(lambda _: "a DataFrame", when_used="json")] | None
]


def file_stem(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2]
    for suffix in COMPRESSED:
        name = name.removesuffix(suffix)
    return name.rpartition(".")[0] or name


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
    transpose: bool = False  # the samples are the file's columns
    missing: Words = []  # further spellings of a missing value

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


class FileSpec(ReadOptions):
    """A view's file or the labels' file, with that of its test rows. A bare path will do."""

    path: str | None = None
    test_path: str | None = None
    frame: GivenFrame = None
    test_frame: GivenFrame = None
    id: Word | None = None  # where this file calls the data set's `id` something else

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else {"frame": given} if is_frame(given) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.path) == bool(self.frame) or (self.test_path and self.test_frame):
            raise ValueError("give its `path`, or from Python its `frame`")
        return self

    def source(self, name: str) -> Path | Frame:
        """`name` is what to call a frame."""
        return replace(self.frame, name=name) if self.frame else Path(str(self.path))

    def test_source(self, name: str) -> Path | Frame | None:
        if self.test_frame:
            return replace(self.test_frame, name=f"{name} of the test rows")
        return Path(self.test_path) if self.test_path else None

    @model_serializer(mode="wrap")
    def _as_given(self, dump: Any) -> Any:
        return self.path if self.model_fields_set == {"path"} else dump(self)


class MatrixSpec(ReadOptions):
    """The file of a precomputed kernel."""

    path: str
    test_path: str | None = None  # test rows by training rows, if `path` is training by training
    variable: str | None = None  # which array of a .mat or .npz file
    test_variable: str | None = None  # likewise, of `test_path`
    distance: bool = False
    repair: bool = False

    @property
    def key(self) -> str:
        """What the matrix is called among a data set's others."""
        return f"{self.path}:{self.variable}" if self.variable else self.path


class DataSpec(ReadOptions):
    name: Annotated[str, Field(min_length=1)] | None = None
    source: str | None = None  # the set to find by name, if `name` is only a title
    path: str | None = None
    test_path: str | None = None
    frame: GivenFrame = None
    test_frame: GivenFrame = None
    views: Annotated[dict[str, FileSpec], Field(min_length=1)] | None = None
    labels: FileSpec | None = None
    openml: Count | None = None
    synthetic: SyntheticName | None = None

    task: TaskName | None = None
    label: Word | None = None
    classes: Annotated[list[str], Field(min_length=2), BeforeValidator(_as_words)] | None = None
    positive: Words = []  # these classes against the rest, as a two-class problem
    groups: WordOrFalse = None  # by default an ID that repeats
    weights: Word | None = None  # a column: 2 is the row twice in training, and 0 leaves it out
    drop: Words = []
    keep: Words = []  # features, although they look like IDs or like the label
    categorical: Words = []
    text: Words = []
    id: Word | None = None  # the column that names the rows
    join: Join = "exact"
    drop_unlabelled: bool = False
    independent: bool = False  # the user vouches that the rows of all its files are independent draws
    unlabelled_path: str | None = None  # rows with no label, for the `disagreement` bound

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

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [key for key in ("source", "path", "frame", "views", "openml", "synthetic") if getattr(self, key)]
        if len(sources) > 1 or not (sources or self.name or self.labels):
            raise ValueError("give one of `source`, `path`, `views`, `openml` and `synthetic`, or a `name` alone")
        if self.labels and sources not in ([], ["path"], ["frame"], ["views"]):
            raise ValueError("`labels` goes with `path` or `views`, or stands alone beside precomputed kernels")
        if (self.test_path or self.test_frame) and self.views:
            raise ValueError(
                "give each view its own `test_path`, as in `views: {a: {path: a.csv, test_path: a-test.csv}}`"
            )
        if (self.test_path or self.test_frame) and not (self.path or self.frame):
            raise ValueError("`test_path` needs `path`" if self.test_path else "`test_frame` needs `frame`")
        for key in ("n", "d", "k", "separation", "epsilon", "seed"):
            if getattr(self, key) is not None and not self.synthetic:
                raise ValueError(f"`{key}` is for synthetic data; to train on fewer rows, set `split.train_size`")
        return self

    @property
    def set_aside(self) -> list[str]:
        """The columns that are named as neither feature nor label."""
        return [name for name in (*self.drop, self.groups, self.weights) if name]

    @property
    def title(self) -> str:
        """What the `dataset` column shows."""
        if named := self.name or self.source or self.synthetic or (self.openml and f"openml-{self.openml}"):
            return named
        if self.views:
            return "+".join(self.views)
        return file_stem(self.path or (self.labels and self.labels.path) or "frame")
