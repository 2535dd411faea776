"""One clear sentence from pydantic's list of validation errors."""

import re
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from mklrun.base import InputError, Spec, suggest
from mklrun.config.document import Document, Place

# A value that fits no member of a union fails each of them. These errors only say that it was not meant for one.
WRONG_SHAPE = re.compile(r"(list|model|dict|tuple|model_attributes|float|int|string|bool|none)_(type|required)")


def explain(error: ValidationError, document: Document, model: type[BaseModel]) -> InputError:
    faults = [(_place(fault, document.data), fault) for fault in error.errors()]
    unknown = [found for found in faults if found[1]["type"] == "extra_forbidden"]  # often the cause of the others
    head = (unknown or faults)[0][0]
    rivals = unknown[:1] or [found for found in faults if found[0][: len(head)] == head]
    place, fault = min(rivals, key=lambda found: (-len(found[0]), bool(WRONG_SHAPE.fullmatch(found[1]["type"]))))
    key = ".".join(map(str, place))
    return InputError(
        f"{document.where(place)}: {f'`{key}`: ' if key else ''}{_sentence(fault, place, faults, document, model)}"
    )


def _place(fault: Any, data: Any) -> Place:
    """The fault's location without the names of union members, which pydantic puts among the keys."""
    place, tagged = [], None
    for depth, step in enumerate(fault["loc"]):
        is_last = depth == len(fault["loc"]) - 1
        if isinstance(data, dict) and step == data.get("type") and tagged is not data:
            tagged = data
        elif (isinstance(data, dict) and step in data) or (isinstance(data, list) and step in range(len(data))):
            place.append(step)
            data = data[step]
        elif is_last and fault["type"] == "missing":
            place.append(step)
    return tuple(place)


def _sentence(
    fault: Any, place: Place, faults: list[tuple[Place, Any]], document: Document, model: type[BaseModel]
) -> str:
    kind, context, given = fault["type"], fault.get("ctx", {}), fault["input"]
    if kind == "extra_forbidden":
        hint = " Put a space after the colon." if ":" in str(place[-1]) else ""
        return (
            f"this key is not known here.{hint or ' ' + suggest(str(place[-1]), _keys_beside(place, document, model))}"
        )
    if kind == "missing":
        return "this is required. Add it."
    if kind == "union_tag_not_found":
        return "give it a `type`, as in {type: ...}."
    if kind == "union_tag_invalid":
        return f"{context['tag']!r} is not a known type. {suggest(context['tag'], _quoted(context['expected_tags']))}"
    if kind == "value_error":
        return f"{str(context['error']).rstrip('.')}."
    literals = [
        word
        for at, f in faults
        if at == place and f["type"] == "literal_error"
        for word in _quoted(f["ctx"]["expected"])
    ]
    shown = "an empty value" if given is None else repr(given)[:60]
    if kind == "literal_error":
        return f"{shown} is not allowed. {suggest(str(given), dict.fromkeys(literals))}"
    wanted = re.sub(r"^\w+ should |, unable to .*| or instance of \w+| after validation", "", fault["msg"])
    wanted = (
        wanted.replace("a valid ", "a ").replace("a integer", "a whole number").replace("dictionary", "mapping of keys")
    )
    wanted = wanted.replace("a boolean", "true or false")
    return (
        f"it should {wanted}{''.join(f' or {word!r}' for word in literals)}, but is {shown}."
        if "should" in fault["msg"]
        else f"{wanted}."
    )


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)


@cache
def _all_specs(base: type[BaseModel] = Spec) -> list[type[BaseModel]]:
    return [found for child in base.__subclasses__() for found in (*_all_specs(child), child)]


def _keys_beside(place: Place, document: Document, model: type[BaseModel]) -> list[str]:
    """The keys of the mapping that holds this place."""
    candidates, data = [model], document.data
    for step in place[:-1]:
        data = data[step]
        if isinstance(step, str):
            kinds = " ".join(
                str(spec.model_fields[step].annotation) for spec in candidates if step in spec.model_fields
            )
            candidates = [spec for spec in _all_specs() if re.search(rf"{spec.__module__}\.{spec.__name__}\b", kinds)]
    typed = [
        spec
        for spec in candidates
        if "type" in spec.model_fields and spec.model_fields["type"].default == data.get("type")
    ]
    return [field.alias or name for spec in typed or candidates for name, field in spec.model_fields.items()]
