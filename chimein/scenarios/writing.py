"""Writing scenario YAML, and putting a recorded script into a file."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from chimein.config.document import Document, Null, parse_document
from chimein.errors import InputError
from chimein.scenarios.schema import Entry, Scenario

_PLAIN = re.compile(r"[A-Za-z][\w-]*", re.ASCII)


def flow(value: Any) -> str:
    """`value` on one line of YAML, with nothing in it that a terminal would act on."""
    match value:
        case dict():
            return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(flow, value)) + "]"
        case str() if _PLAIN.fullmatch(value) and value not in Null.WORDS:
            return value
        case str():
            return '"' + visible(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
        case None:
            return "null"
        case _:
            return str(value).lower().removesuffix(".0")


def visible(text: str) -> str:
    """Control characters as escapes, which Python and YAML spell alike."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def script_lines(entries: Iterable[Entry]) -> list[str]:
    written = (entry.model_dump(exclude_defaults=True) | entry.given("to") for entry in entries)
    lines = [f"  - {flow(entry['text'] if entry.keys() == {'text'} else entry)}" for entry in written]
    return ["script:", *lines] if lines else ["script: []"]


def write_script(scenario: Scenario, entries: Iterable[Entry]) -> None:
    """Replace the file's script, or add one ahead of its steps. Every other byte stays as it is."""
    path = scenario.document.path
    try:
        content = path.read_bytes()
        before = parse_document(content, path)
        lines = content.removeprefix(BOM_UTF8).splitlines(keepends=True)
        start = end = before.line("script" if "script" in before.data else "steps") - 1
        if "script" in before.data:
            end = min(
                (line - 1 for line in before.data.lines.values() if line - 1 > start), default=len(lines)
            )
            while lines[end - 1].startswith(b"#") or not lines[end - 1].strip():
                end -= 1
        newline = b"\r\n" if b"\r\n" in content else b"\n"
        lines[start:end] = [line.encode() + newline for line in script_lines(entries)]
        recorded = BOM_UTF8 * content.startswith(BOM_UTF8) + b"".join(lines)
        _check_only_script_differs(before, recorded)
        path.write_bytes(recorded)
    except OSError as error:
        raise InputError(f"{path}: the script cannot be written: {error.strerror}.") from error


def _check_only_script_differs(before: Document, recorded: bytes) -> None:
    with suppress(InputError):
        after = parse_document(recorded, before.path).data
        if isinstance(after, dict) and {**after, "script": None} == {**before.data, "script": None}:
            return
    raise InputError(f"{before.path}: recording needs a UTF-8 file whose top-level keys each start a line.")
