"""Calls written as Python, such as `[tide(port="Cork")]`. They are translated to JSON, and never run."""

import json
import re
import sys
from functools import partial
from json.encoder import encode_basestring

from chimein.parsers.json_calls import Envelope, llama_calls
from chimein.parsers.lexer import BLANK, OTHER, EndOfOutput, Steps, discard, gather
from chimein.parsers.reader import CUT_OFF, Call, Reader
from chimein.parsers.values import Malformed, check_depth, dump_json, typed

PYTHON_END = "<|python_end|>"

_NAME_CHARACTERS = r"\w.\-"
_NAME = re.compile(f"[{_NAME_CHARACTERS}]+")
_QUOTES = ('"', "'", '"""', "'''")
_CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
_SCALARS = frozenset(("null", "boolean", "number"))
_ESCAPES = {
    "\\\n": "",
    **{f"\\{letter}": value for letter, value in zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)},
}
_HEX_DIGITS_AFTER = {r"\x": 2, r"\u": 4, r"\U": 8}
_OCTAL_STARTS = tuple(f"\\{digit}" for digit in range(8))


def python_list(reader: Reader, opener: str, *, has_call: bool = False) -> Steps[None]:
    """Read the calls after a marker. Asked to, these models write them as JSON objects instead."""
    between = reader.until(*"[],;{", peek=reader.fences, only=BLANK, drop_cut=True)
    in_list = has_call
    try:
        while (marker := (yield between, discard)) != "]" and marker not in reader.fences:
            in_list |= marker == "["
            if marker == OTHER and has_call and not in_list:
                return
            if marker in ("{", OTHER):
                has_call = True
                yield from reader.attempt(Envelope() if marker == "{" else _named_call)
    except EndOfOutput:
        if not has_call:
            Call(reader).fail(CUT_OFF)
        raise
    # Llama 4's template shows it an empty pair of markers, with the calls after them.
    if not has_call and marker != PYTHON_END:
        Call(reader).fail("no call between the markers")


def unmarked_calls(reader: Reader, blank: str) -> Steps[None]:
    """Read calls at the start of an answer. A bracket is held back until it proves to open one or not."""
    more, marker = yield from reader.look_ahead("[", "{", release=lambda more: reader.content(blank + more))
    reader.content(blank + more)
    if marker == "{":
        yield from llama_calls(reader, "")
    if marker != "[":
        return
    yield from reader.skip("[")
    indent: list[str] = []
    name: list[str] = []
    key: list[str] = []
    is_call = False
    try:
        yield reader.until(only=BLANK), indent.append
        if (yield reader.until("(", only=_NAME_CHARACTERS), name.append):
            name.append("(")
            marker = yield reader.until(peek=("=", ")"), only=r"\w\s"), key.append
            # `[f(x)]` is more likely to be mathematics, unless there is a tool of that name.
            has_keywords = marker == ("=" if "".join(key).strip() else ")")
            is_call = len(name) > 1 and (has_keywords or "".join(name[:-1]) in reader.schemas)
    finally:
        if not is_call:
            reader.content("".join(["[", *indent, *name, *key]))
    if is_call:
        yield from reader.attempt(partial(_call, name="".join(name[:-1]), already_read="".join(key)))
        yield from python_list(reader, "[", has_call=True)


def _named_call(reader: Reader, call: Call) -> Steps[None]:
    name, _ = yield from reader.field("(")
    yield from _call(reader, call, name)


def _call(reader: Reader, call: Call, name: str, already_read: str = "") -> Steps[None]:
    """Read from after the opening parenthesis. Even a faulty call is read to its end, to find the next."""
    call.start(name)
    arguments = _Arguments(call)
    arguments.require(bool(_NAME.fullmatch(name)), "the tool's name is not a name")
    while arguments.closers:
        bare, marker = yield from reader.field(*_QUOTES, *"()[]{},=:")
        bare, already_read = (already_read + bare).strip(), ""
        if marker in _QUOTES:
            arguments.require(bare.lower() in ("", "r", "u"), "a value is not a literal")
            arguments.begin_value()
            yield from _copy_string(reader, call, marker, raw=bare.lower() == "r")
        else:
            arguments.take(bare, marker)
    if arguments.fault:
        raise Malformed(arguments.fault)


class _Arguments:
    """Writes Python's punctuation as JSON's. Most mistakes stay mistakes there, and fail the call."""

    def __init__(self, call: Call) -> None:
        self.closers = [")"]
        self.fault = ""
        self._write = call.write
        self._lone = [False]  # For each open bracket: whether it holds one value and no comma, as `(1)` does.
        self._previous = "("
        self._write("{")

    def require(self, condition: bool, fault: str) -> None:
        if not condition:
            self.fault = self.fault or fault

    def begin_value(self) -> None:
        self.require(len(self.closers) > 1 or self._previous == "=", "every argument needs a name")
        self._begin_item()

    def take(self, bare: str, marker: str) -> None:
        """Write a mark of punctuation, and the unquoted text before it."""
        outermost = len(self.closers) == 1
        if marker == "=":
            self.require(outermost and bool(_NAME.fullmatch(bare)), "every argument needs a name")
            self._begin_item()
            self._write(dump_json(bare))
        elif bare:
            self.begin_value()
            value = typed("null" if bare == "None" else bare, _SCALARS)
            self.require(not isinstance(value, str), "a value is not a literal")
            self._write(dump_json(bare if marker == ":" else value))
        if marker in _CLOSER_OF:
            self._open(marker)
        elif marker in "=:":
            self.require(marker == "=" or not outermost, "every argument needs a name")
            self._write(": ")
        elif marker == ",":
            self.require(self._previous not in ("(", "[", "{", ","), "a value is missing")
            self._lone[-1] = False
        else:
            self._close(marker)
        self._previous = marker

    def _begin_item(self) -> None:
        if self._previous == ",":  # Written late, because Python allows one at the end and JSON does not.
            self._write(", ")
        self._lone[-1] |= self._previous == "("
        self._previous = "value"

    def _open(self, bracket: str) -> None:
        self.begin_value()
        self.closers.append(_CLOSER_OF[bracket])
        self._lone.append(False)
        check_depth(len(self.closers))
        self._write("{" if bracket == "{" else "[")

    def _close(self, bracket: str) -> None:
        self.require(self.closers.pop() == bracket, "the brackets do not match")
        self.require(not (self._lone.pop() and self.closers), "a value is not a literal")
        self._write("}" if bracket == "}" or not self.closers else "]")


def _copy_string(reader: Reader, call: Call, quote: str, *, raw: bool) -> Steps[None]:
    def write(text: str) -> None:
        if text:
            call.write(encode_basestring(text)[1:-1])

    until = reader.until(quote, *_ESCAPES, *_HEX_DIGITS_AFTER, *_OCTAL_STARTS)
    call.write('"')
    while (marker := (yield until, write)) != quote:
        if raw or marker in _ESCAPES:
            write(marker if raw else _ESCAPES[marker])
            continue
        is_hex = marker in _HEX_DIGITS_AFTER
        digits, _ = yield from gather(reader.until(only="0-9A-Fa-f" if is_hex else "0-7"))
        width = _HEX_DIGITS_AFTER.get(marker, 2)
        code = int("0" + digits[:width], 16) if is_hex else int(marker[1] + digits[:width], 8)
        if (is_hex and len(digits) < width) or code > sys.maxunicode:
            write(marker + digits)  # No escape after all, as in C:\Users.
        else:  # Left as an escape, so that JSON joins the two halves of a surrogate pair.
            call.write(json.dumps(chr(code))[1:-1])
            write(digits[width:])
    call.write('"')
