"""A digest of what a user's class computes: its code, and the functions and constants that this code names.

It is not a digest of the file, so that adding a bound beside a kernel does not make the kernel's results stale.
"""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

LIBRARY_FOLDERS = [Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib", "platlib")] + [Path(__file__).parent]
BOOKKEEPING = ("_abc_", "_code", "model_")  # what Python, we and pydantic add to a class


def code_digest(part: type) -> str:
    digest = hashlib.sha256()
    for token in _Walk(part.__module__).tokens(part):
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()[:16]


class _Walk:
    """Follows names through the user's own modules. A library's objects count by their names alone."""

    def __init__(self, home: str) -> None:
        self.package = home.partition(".")[0]
        self.seen: dict[int, Any] = {}  # holding each object keeps its id from being reused

    def is_library(self, module_name: str | None) -> bool:
        if module_name is None or module_name.partition(".")[0] == self.package or module_name not in sys.modules:
            return False
        file = getattr(sys.modules[module_name], "__file__", None)
        if file is None:
            return module_name != "__main__"
        return "site-packages" in Path(file).parts or any(map(Path(file).is_relative_to, LIBRARY_FOLDERS))

    def tokens(self, value: Any) -> Iterator[str]:
        if isinstance(value, str | bytes | int | float | complex | None):
            yield repr(value)
        elif isinstance(value, set | frozenset):  # their order differs between processes
            yield from sorted(" ".join(self.tokens(item)) for item in value)
        elif isinstance(value, ModuleType) and self.is_library(value.__name__):
            yield value.__name__
        elif hasattr(value, "__qualname__") and self.is_library(getattr(value, "__module__", None)):
            yield f"{value.__module__}.{value.__qualname__}"
        elif isinstance(value, tuple) or id(value) not in self.seen:
            self.seen[id(value)] = value
            yield "("
            for inner in self.contents(value):
                yield from self.tokens(inner)
            yield ")"
        else:
            yield f"again {list(self.seen).index(id(value))}" if isinstance(value, list | dict) else "again"

    def contents(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, ModuleType):
            return [item for item in vars(value).items() if not item[0].startswith("__")]
        if isinstance(value, type):
            return [value.__bases__, *_attributes(value)]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *_named(value)]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if hasattr(value, "__wrapped__"):  # a static method, or a function under a cache or a compiler
            return [value.__wrapped__]
        if not self.is_library(type(value).__module__):
            return [type(value), getattr(value, "__dict__", None)]
        return [_data_digest(value)]


def _attributes(cls: type) -> list[tuple[str, Any]]:
    """Of the names with two underscores, only the methods are the author's."""
    return [
        (name, value)
        for name, value in vars(cls).items()
        if not name.startswith(BOOKKEEPING) and (inspect.isfunction(value) or not name.startswith("__"))
    ]


def _named(function: FunctionType) -> Iterator[Any]:
    """The globals that a function reads, and the modules that it imports."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                yield function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME" and step.argval:
                with suppress(ImportError):  # the function may do without it
                    yield import_module(step.argval)


def _data_digest(value: Any) -> str:
    import joblib

    try:
        return joblib.hash(value)
    except (PicklingError, TypeError, AttributeError):  # such as a lock or an open file, which hold no data
        return type(value).__name__
