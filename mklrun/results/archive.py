"""Saved models: an .npz file of numeric arrays, with everything else as JSON. Nothing is pickled."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import InputError

FORMAT = 2  # a reader of 1 would ignore the rows that lack a view, and knows no rule and no user's kernel


def pack(content: dict[str, Any]) -> bytes:
    arrays: dict[str, Any] = {}

    def reference(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"array{len(arrays)}"] = value
        return {"\0array": name}

    text = json.dumps(content, default=reference, allow_nan=False)
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, format=FORMAT, json=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
    return stream.getvalue()


def unpack(path: Path) -> dict[str, Any]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            version = int(arrays["format"])
            if version <= FORMAT:
                return json.loads(
                    arrays["json"].tobytes(), object_hook=lambda d: arrays[d["\0array"]] if "\0array" in d else d
                )
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        fault = (
            "this is not a model saved by `mklrun fit`, or it is damaged" if path.is_file() else "there is no such file"
        )
        raise InputError(f"{path}: {fault}. Models are in the `models` folder of a run.") from None
    raise InputError(f"{path}: it has format {version}, and this mklrun reads up to {FORMAT}. Upgrade mklrun.")
