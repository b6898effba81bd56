"""Reads YAML as plain data that remembers its lines.

Every scalar stays the text that was typed, and the schema decides which ones are numbers or flags. So `no`,
`12:30` and `007` survive, and no tag can build an object.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from chimein.errors import InputError

MAX_BYTES = 16_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 20

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_SYNTAX_ADVICE = (
    " Quote text that holds a colon or starts with a symbol. Tabs and no-break spaces do not count as spaces."
)


class Null(str):
    """An unquoted word that YAML reads as nothing. Where text is expected, it is that word."""

    WORDS = ("", "~", "null", "Null", "NULL")


class _Map(dict[str, Any]):
    lines: dict[str, int]


class _List(list[Any]):
    lines: dict[int, int]


@dataclass(frozen=True, slots=True)
class Document:
    path: Path
    data: Any

    def line(self, *keys: str | int) -> int:
        """The line of the value at `keys`, or else of the nearest thing around it."""
        value, line = self.data, 1
        for key in keys:
            if key in getattr(value, "lines", ()):
                value, line = value[key], value.lines[key]
        return line

    def error(self, problem: str, *keys: str | int) -> InputError:
        return InputError(f"{self.path}:{self.line(*keys)}: {problem}")

    @contextmanager
    def blame(self, *keys: str | int) -> Iterator[None]:
        """Give any `InputError` in the block the place of the value at `keys`."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), *keys) from error


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    return parse_document(content, path)


def parse_document(content: bytes, path: Path) -> Document:
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a file holds up to {MAX_BYTES:,} bytes.")
    try:
        return Document(path, _Builder(yaml.parse(content, _LOADER)).document())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        advice = _SYNTAX_ADVICE * isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        raise InputError(f"{path}:{line}: {error.problem}{context}.{advice}") from error
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: {error.reason}. Save the file as UTF-8 text.") from error


class _Builder:
    """Builds from the parser's events, so that a limit stops the reading as soon as it is passed."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if (value := self._value(event, 1)) and documents:
                    raise _refusal("a file holds one document, and a second starts here", event)
                documents += [value] if value else []
        return documents[0] if documents else {}

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _refusal(f"values nest up to {MAX_DEPTH} levels deep", event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(f"*{event.anchor} names no earlier anchor. If it is text, quote it", event)
            value, size = self._anchors[event.anchor]
            self._grow(size, event)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _refusal(f"the tag {event.tag!r:.60} is not allowed. If it is text, quote it", event)
        before = self._size
        # Long text counts as several values, so that aliases cannot multiply it either.
        self._grow(1 + len(getattr(event, "value", "")) // 32, event)
        if isinstance(event, yaml.ScalarEvent):
            value = Null(event.value) if event.implicit[0] and event.value in Null.WORDS else event.value
        else:
            value = self._map(depth) if isinstance(event, yaml.MappingStartEvent) else self._list(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _list(self, depth: int) -> _List:
        items = _List()
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._value(event, depth + 1))
        return items

    def _map(self, depth: int) -> _Map:
        items, merged = _Map(), []
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key := self._value(event, depth + 1), str):
                raise _refusal("a key must be text. If this is a value, quote it", event)
            if key in items:
                raise _refusal(f"the key {key!r:.60} is already given on line {items.lines[key]}", event)
            value = self._value(next(self._events), depth + 1)
            if key == "<<":
                merged += value if isinstance(value, _List) else [value]
                if not all(isinstance(each, _Map) for each in merged):
                    raise _refusal("<< takes keys and values, such as *name, or a list of those", event)
            else:
                items[key], items.lines[key] = value, event.start_mark.line + 1
        for defaults in merged:
            items.update(defaults | items)
            items.lines = defaults.lines | items.lines
        return items

    def _grow(self, size: int, event: Any) -> None:
        self._size += size
        if self._size > MAX_VALUES:
            raise _refusal(f"a file holds up to {MAX_VALUES:,} values, counting what aliases repeat", event)


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
