"""Decoders for calls whose arguments are JSON. They only find where it ends; `json` judges it."""

import re
from dataclasses import dataclass
from typing import Any

from chimein.parsers.grammar import Block, Single
from chimein.parsers.lexer import BLANK, OTHER, EndOfOutput, Sink, Steps, discard
from chimein.parsers.reader import CUT_OFF, Call, Reader, broken_off
from chimein.parsers.values import Malformed, check_depth, dump_json, json_or_text, load_json

PYTHON_TAG = "<|python_tag|>"
_GRANITE_TAGS = ("<response>", "</response>")
_DEPTH_CHANGE = {"{": 1, "[": 1, "}": -1, "]": -1}


def copy_string(reader: Reader, sink: Sink) -> Steps[None]:
    """Copy a JSON string whose opening quote has been read."""
    read = reader.until('"', '\\"', "\\\\"), sink
    sink('"')
    while (marker := (yield read)) != '"':
        sink(marker)
    sink('"')


def copy_container(reader: Reader, opener: str, sink: Sink) -> Steps[None]:
    """Copy a JSON object or array whose `opener` has been read."""
    read = reader.until('"', *_DEPTH_CHANGE, peek=reader.fences), sink
    sink(opener)
    depth = 1
    while depth:
        marker = yield read
        if marker == '"':
            yield from copy_string(reader, sink)
        elif marker in _DEPTH_CHANGE:
            sink(marker)
            check_depth(depth := depth + _DEPTH_CHANGE[marker])
        else:
            raise broken_off(marker)


def read_arguments(reader: Reader, call: Call) -> Steps[None]:
    """Read a bare arguments object. A call that closes without one has no arguments."""
    marker = yield reader.until("{", peek=reader.fences, only=BLANK, drop_cut=True), discard
    if marker == "{":
        yield from copy_container(reader, marker, call.write)
    elif marker not in reader.format.call_closers:
        raise Malformed("the arguments are not an object")


@dataclass(frozen=True)
class Envelope:
    """Decodes a JSON object that holds a call's name and arguments, from just after its `{`."""

    name_key: str = "name"
    argument_keys: tuple[str, ...] = ("arguments", "parameters")
    id_key: str | None = None

    def __call__(self, reader: Reader, call: Call) -> Steps[None]:
        source: list[str] = []
        yield from self.scan(reader, call, source)
        self.settle(call, load_json("".join(source), wrappers=1))

    def scan(self, reader: Reader, call: Call, source: list[str]) -> Steps[None]:
        """Copy the object to `source`, streaming the arguments if all that names the call came first."""
        read = reader.until('"', ",", "{", "[", "}", peek=reader.fences), source.append
        strings: dict[str, str] = {}
        key: str | None = None

        def stream(text: str) -> None:
            source.append(text)
            call.write(text)

        source.append("{")
        while (marker := (yield read)) != "}":
            if marker == '"':
                start = len(source)
                yield from copy_string(reader, source.append)
                string = json_or_text("".join(source[start:]))
                if key is None:
                    key = string
                else:
                    strings[key] = string
            elif marker == ",":
                source.append(marker)
                key = None
            elif marker == "{" and key in self.argument_keys and self._can_start(call, strings):
                self._start(call, strings)
                yield from copy_container(reader, marker, stream)
            elif marker in _DEPTH_CHANGE:
                yield from copy_container(reader, marker, source.append)
            else:
                raise broken_off(marker)
        source.append("}")

    def settle(self, call: Call, members: dict[str, Any]) -> None:
        """Report whatever could not be streamed."""
        if call.name is not None:
            if members.get(self.name_key) != call.name:
                raise Malformed("two different names")
            return
        self._start(call, members)
        arguments = self.arguments(members)
        if isinstance(arguments, str):  # Models that learned from OpenAI's API encode the object twice.
            call.write(arguments.strip() or "{}")
        elif arguments is not None:
            call.write(dump_json(arguments))

    def arguments(self, members: dict[str, Any]) -> Any:
        given = [value for key, value in members.items() if key in self.argument_keys and value is not None]
        return next((value for value in given if isinstance(value, dict)), given[0] if given else None)

    def _can_start(self, call: Call, strings: dict[str, str]) -> bool:
        has_id = self.id_key is None or self.id_key in strings
        return call.name is None and bool(strings.get(self.name_key)) and has_id

    def _start(self, call: Call, members: dict[str, Any]) -> None:
        name, id = members.get(self.name_key), members.get(self.id_key) if self.id_key else None
        call.start(name if isinstance(name, str) else "", str(id) if isinstance(id, str | int) else None)


def kimi_call(reader: Reader, call: Call) -> Steps[None]:
    header, marker = yield from reader.field("<|tool_call_argument_begin|>", "<|tool_call_end|>")
    call.start(re.sub(r":[0-9]+\Z", "", header.removeprefix("functions.")), header)
    if marker != "<|tool_call_end|>":
        yield from read_arguments(reader, call)


def _mistral_named_call(reader: Reader, call: Call) -> Steps[None]:
    id = None
    name, marker = yield from reader.field("[CALL_ID]", "[ARGS]", "{")
    if marker == "[CALL_ID]":
        id, marker = yield from reader.field("[ARGS]", "{")
    call.start(name, id)
    if marker == "{":
        yield from copy_container(reader, marker, call.write)
    else:
        yield from read_arguments(reader, call)


def mistral_calls(reader: Reader, opener: str) -> Steps[None]:
    try:
        _, marker = yield from reader.look_ahead("[", "[ARGS]", opener)
    except EndOfOutput:
        Call(reader).fail(CUT_OFF)
        raise
    section = Block("{", Envelope(id_key="id"), "]") if marker == "[" else Single(_mistral_named_call)
    yield from section(reader, opener)


def llama_calls(reader: Reader, blank: str) -> Steps[None]:
    """Read the calls at the start of an answer, stopping at the first thing that is not one."""
    announced = False
    while True:
        separators = (PYTHON_TAG, ";") if reader.calls_seen else (PYTHON_TAG,)
        marker = yield reader.until("{", *separators, only=BLANK), discard
        if marker == OTHER or (marker == "{" and not (yield from _llama_object(reader, announced))):
            return
        announced = True


def _llama_object(reader: Reader, announced: bool) -> Steps[bool]:
    """Hold an object back until it proves to be a call (True) or content."""
    envelope, call = Envelope(), Call(reader)
    source: list[str] = []
    try:
        yield from envelope.scan(reader, call, source)
        members = load_json("".join(source), wrappers=1)
        if not isinstance(envelope.arguments(members), dict):
            raise Malformed("the arguments are not an object")
        envelope.settle(call, members)
    except EndOfOutput:
        if announced or call.name:
            call.fail(CUT_OFF)
        else:
            reader.content("".join(source))
        raise
    except Malformed as error:
        if call.name:
            call.fail(str(error))
        reader.content("".join(source))
        return False
    call.complete()
    return True


def ernie_answer(reader: Reader, blank: str) -> Steps[None]:
    """Return if calls come next. Otherwise the rest of the output is content, tags and all."""
    reader.content(blank)
    marker = yield reader.until(peek=tuple(reader.format.calls), only=r"\n"), reader.content
    if marker == OTHER or blank.strip("\n"):
        yield reader.until(), reader.content


def granite_answer(reader: Reader, blank: str) -> Steps[None]:
    """Take off the `<response>` tags that Granite puts around an answer when it reasons.

    In any other answer they are text, since the closer is spelled like the marker of an action.
    """
    reader.content(blank)
    blank, tag = yield from reader.look_ahead(*_GRANITE_TAGS, release=reader.content)
    reader.content(blank)
    if tag == "<response>" or (reader.reasoning_length and tag == OTHER):
        until = reader.until(*_GRANITE_TAGS, peek=tuple(reader.format.calls))
        while (yield until, reader.content) in _GRANITE_TAGS:
            pass
