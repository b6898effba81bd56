"""Decoders for calls whose arguments are not JSON. Each translates them to JSON as they arrive."""

import re
from collections.abc import Callable
from functools import partial
from json.encoder import encode_basestring
from typing import Any

from chimein.parsers.json_calls import copy_string
from chimein.parsers.lexer import Markers, Steps, gather
from chimein.parsers.reader import Call, Reader
from chimein.parsers.values import allowed_types, check_depth, dump_json, json_or_text, typed

DSML = "｜DSML｜"
GEMMA_QUOTE = '<|"|>'

_DSML_PARAMETER = f'<{DSML} parameter name="'
_DSML_IS_STRING = re.compile(r'string\s*=\s*"true"')
_QWEN_PARAMETER = "<parameter="
_QWEN_VALUE_ENDS = ("</parameter>", "\n</parameter>", _QWEN_PARAMETER, "\n" + _QWEN_PARAMETER)

Convert = Callable[[str], Any]


def _stream_string(call: Call, until: Markers) -> Steps[str]:
    """Write verbatim text as a JSON string. Returns the marker that ended it."""
    call.write('"')
    marker = yield until, lambda text: call.write(encode_basestring(text)[1:-1])
    call.write('"')
    return marker


class _Members:
    """Writes a call's parameters as one JSON object."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._empty = True

    def read(self, key: str, until: Markers, convert: Convert | None) -> Steps[str]:
        """Read one value, streaming it unless it must be converted. Returns the marker that ended it."""
        self._call.write(f"{'{' if self._empty else ', '}{dump_json(key)}: ")
        self._empty = False
        if convert is None:
            return (yield from _stream_string(self._call, until))
        text, marker = yield from gather(until)
        self._call.write(dump_json(convert(text)))
        return marker

    def close(self) -> None:
        self._call.write("{}" if self._empty else "}")


def _by_schema(reader: Reader, name: str, key: str, convert: Callable[..., Any] = typed) -> Convert | None:
    types = allowed_types(reader.schemas.get(name), key)
    return partial(convert, types=types) if types - {"string"} else None


def _typed_as_python(text: str, types: frozenset[str]) -> Any:
    return None if "null" in types and text.strip() == "None" else typed(text, types)


def qwen_call(reader: Reader, call: Call) -> Steps[None]:
    name, _ = yield from reader.field(">")
    call.start(name)
    members, marker = _Members(call), ""
    while marker != "</function>":
        if marker.endswith(_QWEN_PARAMETER):
            key, _ = yield from reader.field(">")
            yield from reader.skip("\n")
            convert = _by_schema(reader, name, key, _typed_as_python)
            marker = yield from members.read(key, reader.until(*_QWEN_VALUE_ENDS), convert)
        else:
            _, marker = yield from reader.field(_QWEN_PARAMETER, "</function>")
    members.close()


def glm_call(reader: Reader, call: Call) -> Steps[None]:
    name, marker = yield from reader.field("<arg_key>", "</tool_call>")
    call.start(name)
    members = _Members(call)
    while marker == "<arg_key>":
        key, _ = yield from reader.field("</arg_key>")
        yield from reader.field("<arg_value>")
        yield from members.read(key, reader.until("</arg_value>"), _by_schema(reader, name, key))
        _, marker = yield from reader.field("<arg_key>", "</tool_call>")
    members.close()


def minimax_call(reader: Reader, call: Call) -> Steps[None]:
    name = (yield from reader.field(">"))[0].strip("\"'")
    call.start(name)
    members = _Members(call)
    while (yield from reader.field("<parameter name=", "</invoke>"))[1] != "</invoke>":
        key = (yield from reader.field(">"))[0].strip("\"'")
        yield from members.read(key, reader.until("</parameter>"), _by_schema(reader, name, key))
    members.close()


def dsml_call(reader: Reader, call: Call) -> Steps[None]:
    name, _ = yield from reader.field('"')
    call.start(name)
    members = _Members(call)
    while (yield from reader.field(_DSML_PARAMETER, f"</{DSML} invoke>"))[1] == _DSML_PARAMETER:
        key, _ = yield from reader.field('"')
        attributes, _ = yield from reader.field(">")
        convert = None if _DSML_IS_STRING.search(attributes) else json_or_text
        yield from members.read(key, reader.until(f"</{DSML} parameter>"), convert)
    members.close()


def gemma_call(reader: Reader, call: Call) -> Steps[None]:
    name, _ = yield from reader.field("{")
    call.start(name)
    call.write("{")
    containers, at_key = ["{"], True
    while containers:
        # A colon ends a key, but may be part of a bare value such as 12:30.
        bare, marker = yield from reader.field(GEMMA_QUOTE, *'"{}[],', *":" * at_key)
        if bare:
            call.write(dump_json(bare if at_key else json_or_text(bare)))
        if marker == GEMMA_QUOTE:
            yield from _stream_string(call, reader.until(GEMMA_QUOTE))
        elif marker == '"':
            yield from copy_string(reader, call.write)
        else:
            call.write(marker)
            if marker in "{[":
                containers.append(marker)
                check_depth(len(containers))
            elif marker in "}]":
                containers.pop()
            at_key = marker in "{," and containers[-1] == "{"
