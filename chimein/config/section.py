"""The base of every mapping in a file: it refuses unknown keys, and its errors name their lines."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PrivateAttr,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError

from chimein.config.document import Document, Null, read_document
from chimein.prompts.template import Thinking

MAX_SECONDS = 10**9

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Names = Annotated[
    list[str],
    BeforeValidator(
        lambda names: [names] if isinstance(names, str) else names, json_schema_input_type=list[str] | str
    ),
]

# What people and models say. Here an unquoted `null` is a word like any other.
_SPEECH = {"text", "answer", "contains", "matches", "question", "speaker", "name"}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    short_form: ClassVar[str] = ""
    """The key that bare text stands for, if any."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data := cls.expand(data), dict):
            return data
        known = cls.known_keys(data)
        for key, value in data.items():
            if key not in known:
                raise problem(_unknown(key, value, known), key)
        return {key: value for key, value in data.items() if not cls.is_unset(key, value)}

    @classmethod
    def expand(cls, data: Any) -> Any:
        """The mapping that a short form stands for."""
        return {cls.short_form: data} if cls.short_form and isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        if cls.short_form:
            handler.resolve_ref_schema(schema)["type"] = ["object", "string"]
        return schema

    @classmethod
    def known_keys(cls, data: dict[str, Any]) -> Collection[str]:
        return cls.model_fields

    @classmethod
    def is_unset(cls, key: str, value: Any) -> bool:
        return isinstance(value, Null) and not (value and key in _SPEECH)

    def need_one_of(self, what: str, *names: str) -> None:
        if len(self.given(*names)) != 1:
            raise problem(f"{what} needs exactly one of: {', '.join(names)}.")

    def given(self, *names: str) -> dict[str, Any]:
        """Those of `names` that the file sets, so that defaults stay with whatever receives them."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}


class File(Section):
    """The top of a file."""

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        return self._document

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return cls.from_document(read_document(Path(path)))

    @classmethod
    def from_document(cls, document: Document) -> Self:
        try:
            file = cls.model_validate(document.data)
        except ValidationError as error:
            first = error.errors()[0]
            keys = (*first["loc"], first.get("ctx", {}).get("key", ""))
            raise document.error(_explain(first), *keys) from None
        file._document = document
        return file


def problem(text: str, key: str = "") -> PydanticCustomError:
    """An error for a validator to raise. `key` is the one whose line is reported."""
    return PydanticCustomError("problem", "{text}", {"key": key, "text": text})


def _names_every_choice(value: Any, validate: Callable[[Any], Thinking]) -> Thinking:
    try:
        return validate(value)
    except ValidationError:
        raise problem(f"thinking is true, false, low, medium or high, not {value!r:.60}.") from None


ThinkingChoice = Annotated[Thinking, WrapValidator(_names_every_choice)]


def nearest(word: str, choices: Collection[str]) -> str:
    return get_close_matches(word[:60].casefold(), choices, n=1, cutoff=0)[0]


def _unknown(key: str, value: Any, known: Collection[str]) -> str:
    text = f"unknown key {key!r:.60}. The nearest is {nearest(key, known)!r}, of: {', '.join(known)}."
    return f"{text} Inside {{ }}, text with a comma needs quotes." if value == "" else text


def _explain(error: ErrorDetails) -> str:
    key = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "the file")
    match error["type"], error["input"]:
        case "problem", _:
            return str(error["msg"])
        case "missing", _:
            return f"the key {key!r} is missing."
        case "string_type", dict() | list():
            return f"{key}: expected text. Quote text that holds a colon or starts with a bracket."
        case "model_type", found:
            return f"{key}: expected keys and values, not {found!r:.60}."
    return f"{key}: {error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}."
