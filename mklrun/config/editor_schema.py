"""The JSON Schema of a config, with the short forms that validators expand."""

from typing import Any

from mklrun.config.schema import Config


def editor_schema() -> dict[str, Any]:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | _with_short_forms(Config.model_json_schema())
    properties, entry = schema["properties"], schema["$defs"]["DatasetEntry"]["properties"]
    properties["datasets"]["items"] = {"anyOf": [{"type": "string"}, properties["datasets"]["items"]]}
    properties["sweep"] = {"type": ["string", "integer", "array", "null"]}
    for key in ("classes", "positive", "drop", "categorical", "text", "missing"):
        entry[key] = {
            "type": ["array", "string", "integer", "null"],
            "items": {"type": ["string", "number", "boolean"]},
        }
    schema["$defs"]["FileSpec"]["properties"]["missing"] = entry["missing"]
    schema["$defs"]["FileSpec"] = {"anyOf": [{"type": "string"}, schema["$defs"]["FileSpec"]]}
    entry["label"] = entry["groups"] = entry["id"] = {"type": ["string", "integer", "null"]}
    return schema


def _with_short_forms(node: Any) -> Any:
    """Wherever entries are told apart by `type`, the bare name of a type will do."""
    if isinstance(node, list):
        return list(map(_with_short_forms, node))
    if not isinstance(node, dict):
        return node
    if "discriminator" in node:
        return {"anyOf": [{"enum": list(node["discriminator"]["mapping"])}, *node["oneOf"]]}
    return {key: _with_short_forms(value) for key, value in node.items()}
