"""The JSON Schema of a config, with the short forms that validators expand."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from mklrun.base.parts import Part
from mklrun.base.tunable import Candidates
from mklrun.bounds.catalogue import BOUNDS
from mklrun.config.schema import Config
from mklrun.extend import Bound, Kernel, Metric
from mklrun.kernels.entries import KERNEL_TYPES, custom_entry
from mklrun.preprocess.catalogue import STEPS
from mklrun.tasks.metrics import METRICS

WORDS = {"type": ["array", "string", "integer", "null"], "items": {"type": ["string", "number", "boolean"]}}


def editor_schema(extensions: Sequence[type[Part]] = ()) -> dict[str, Any]:
    """The schema as plain data, with the options of these extensions."""
    kernels = {part.key(): custom_entry(part) for part in extensions if issubclass(part, Kernel)}
    others = [part for part in extensions if part.model_fields and not issubclass(part, Kernel)]
    steps = [step for step in STEPS.values() if step.model_fields]
    models: list[Any] = [Config, Candidates, *steps, *kernels.values(), *others]
    by_mode, shared = models_json_schema([(model, "validation") for model in models])
    references = {model: by_mode[model, "validation"] for model in models}
    definitions = _with_short_forms(shared["$defs"], {name: references[entry] for name, entry in kernels.items()})
    for definition in definitions.values():
        if definition.pop("tunable", False):
            definition["properties"] = _with_tuning(definition["properties"], references[Candidates])
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop("Config"),
        "$defs": definitions,
    }

    def named(ours: Iterable[str], kind: type[Part]) -> dict[str, Any]:
        added = [part for part in extensions if issubclass(part, kind)]
        forms = [_with_type(definitions, references[part], part.key()) for part in added if part.model_fields]
        return {"anyOf": [{"enum": [*ours, *(part.key() for part in added)]}, *forms]}

    schema["properties"]["metric"] = named(METRICS, Metric) | {"default": "error"}
    definitions["BoundOptions"]["properties"]["include"] = {"type": ["array", "null"], "items": named(BOUNDS, Bound)}
    properties, entry = schema["properties"], definitions["DatasetEntry"]["properties"]
    properties["datasets"]["items"] = {"anyOf": [{"type": "string"}, properties["datasets"]["items"]]}
    sizes = definitions["SweepOptions"]["properties"]["kernels"] = {"type": ["string", "integer", "array", "null"]}
    properties["sweep"] = {"anyOf": [sizes, properties["sweep"]]}
    properties["permutations"] = {"anyOf": [{"type": "integer"}, properties["permutations"]]}
    entry["metric"] = named(METRICS, Metric)
    for key in ("classes", "positive", "confounds", "features", "drop", "keep", "categorical", "text", "missing"):
        entry[key] = WORDS
    step = {"anyOf": [{"enum": list(STEPS)}, *(_with_type(definitions, references[part], part.name) for part in steps)]}
    for holder in (properties, entry, definitions["ViewEntry"]["properties"]):
        holder["preprocess"] = {"anyOf": [step, {"type": ["array", "null"], "items": step}]}
    for name in ("FileSpec", "ViewEntry"):
        definitions[name]["properties"]["missing"] = WORDS
        definitions[name] = {"anyOf": [{"type": "string"}, definitions[name]]}
    entry["weights"] = entry["id"] = {"type": ["string", "integer", "null"]}
    entry["label"] = {"anyOf": [WORDS, *(form for form in entry["label"]["anyOf"] if "$ref" in form), {"type": "null"}]}
    entry["groups"] = {"anyOf": [entry["id"], {"const": False}]}
    return schema


def _with_short_forms(node: Any, kernels: dict[str, Any]) -> Any:
    """Wherever entries are told apart by `type`, the bare name of a type will do. `kernels` are the extensions'."""
    if isinstance(node, list):
        return [_with_short_forms(item, kernels) for item in node]
    if not isinstance(node, dict):
        return node
    if "discriminator" in node:
        names = list(node["discriminator"]["mapping"])
        more = kernels if set(names) == set(KERNEL_TYPES) else {}
        return {"anyOf": [{"enum": [*names, *more]}, *node["oneOf"], *more.values()]}
    return {key: _with_short_forms(value, kernels) for key, value in node.items()}


def _with_tuning(node: Any, candidates: dict[str, Any]) -> Any:
    """Each number may be {cv: [...]}."""
    if isinstance(node, list):
        return [_with_tuning(item, candidates) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") in ("number", "integer"):
        return {"anyOf": [node, candidates]}
    return {key: _with_tuning(value, candidates) for key, value in node.items()}


def _with_type(definitions: dict[str, Any], reference: dict[str, Any], name: str) -> dict[str, Any]:
    """A bound's, metric's or step's options, beside the `type` that names it."""
    definition = definitions[reference["$ref"].rpartition("/")[2]]
    definition["properties"]["type"] = {"const": name}
    definition["required"] = [*definition.get("required", ()), "type"]
    return reference
