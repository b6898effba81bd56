"""What an `expect` or `never` step looks for."""

import re
from collections.abc import Collection
from dataclasses import fields
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Self, get_args

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, field_validator, model_validator

from chimein.config.document import Null
from chimein.config.section import Seconds, Section, nearest, problem
from chimein.core.events import Event, Fact

# Each event type's fields, and the types of those.
_FIELDS: dict[str, dict[str, Any]] = {
    kind.__dataclass_fields__["type"].default: {field.name: field.type for field in fields(kind)}
    for kind in get_args(Event)
}
_ANY_FIELD = dict.fromkeys(name for kind in _FIELDS.values() for name in kind if name != "type")
_ABSENT = object()


class Pattern(Section):
    """A test of some text."""

    contains: str | None = None
    matches: str | None = None
    """A Python regular expression, to be found anywhere in the text."""

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise problem(f"matches is not a regular expression: {error}.") from None
        return pattern

    def fits(self, texts: Collection[str]) -> bool:
        return (self.contains is None or any(self.contains in text for text in texts)) and (
            self.matches is None or any(re.search(self.matches, text) for text in texts)
        )


class Expectation(Pattern):
    """An event. Any other key is a field of it, with an exact value or a `contains` or `matches`."""

    model_config = ConfigDict(
        extra="allow",
        json_schema_extra=lambda schema: schema.update(
            additionalProperties=False, properties={name: {} for name in _ANY_FIELD} | schema["properties"]
        ),
    )
    short_form = "type"

    type: str | None = Field(default=None, json_schema_extra={"enum": [*_FIELDS]})
    """By default, any stored event."""
    within: Seconds | None = None
    """Seconds on the virtual clock. By default, until the room has nothing left to do."""

    @classmethod
    def known_keys(cls, data: dict[str, Any]) -> Collection[str]:
        kind = data.get("type")
        if isinstance(kind, str) and kind not in _FIELDS:
            types = ", ".join(_FIELDS)
            raise problem(
                f"unknown event type {kind!r:.60}. The nearest is {nearest(kind, _FIELDS)!r}, of: {types}.",
                "type",
            )
        return {**cls.model_fields, **(_FIELDS[kind] if isinstance(kind, str) else _ANY_FIELD)}

    @classmethod
    def is_unset(cls, key: str, value: Any) -> bool:
        return key in cls.model_fields and super().is_unset(key, value)

    @model_validator(mode="after")
    def _read_fields(self) -> Self:
        if self.model_fields_set <= {"within"}:
            raise problem("say which event is meant, as in {type: response}.")
        wanted = self.model_extra or {}
        for name, value in wanted.items():
            wanted[name] = _read_field(self.type, name, value)
        return self

    def met_by(self, event: Event) -> bool:
        if not (event.type == self.type if self.type else isinstance(event, Fact)):
            return False
        words = [
            getattr(event, name) for name in ("text", "question", "cause", "heard") if hasattr(event, name)
        ]
        # A result repeats its question, which would pass for the answer.
        return self.fits(words[:1] if event.type == "result" else words) and all(
            _agrees(getattr(event, name, _ABSENT), wanted)
            for name, wanted in (self.model_extra or {}).items()
        )


def _read_field(kind: str | None, name: str, value: Any) -> Any:
    """`value` as the field's own type, so that `ok: no` is a flag while `text: no` is a word."""
    adapter = _adapter(kind, name)
    try:
        if isinstance(value, dict):
            return Pattern.model_validate(value or None)
        if isinstance(value, Null) and {"type": "null"} in adapter.json_schema().get("anyOf", ()):
            return None
        return adapter.validate_python(value)
    except ValidationError as error:
        raise problem(f"{name}: {error.errors()[0]['msg'].removeprefix('Input ')}", name) from None


@cache
def _adapter(kind: str | None, name: str) -> TypeAdapter[Any]:
    types = tuple(each[name] for key, each in _FIELDS.items() if name in each and kind in (None, key))
    union = reduce(or_, types)
    if {float, str} <= set(get_args(union)):  # A file holds only text, which would never be read as a number.
        union = Annotated[float | union, Field(union_mode="left_to_right")]
    return TypeAdapter(union)


def _agrees(found: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Pattern):
        return bool(found == wanted)
    return wanted.fits(
        [item for item in (found if isinstance(found, tuple) else [found]) if isinstance(item, str)]
    )
