"""What every format's reader takes and gives."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from chimein.errors import InputError


@dataclass(frozen=True)
class Source:
    """A file, which is read only when a reader looks at it. It may be inside a zip."""

    path: Path
    load: Callable[[], bytes]

    @cached_property
    def text(self) -> str:
        try:
            return io.TextIOWrapper(io.BytesIO(self.load()), "utf-8-sig").read().replace("\xa0", " ")
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path} is not UTF-8 text. Save it as UTF-8 and try again.") from error

    @cached_property
    def lines(self) -> list[str]:
        return io.StringIO(self.text).readlines()

    @property
    def is_json(self) -> bool:
        return self.path.suffix.lower() in (".json", ".jsonl") or self.text.lstrip().startswith("{")

    @cached_property
    def document(self) -> Any:
        """The whole file as one JSON value. None for JSON Lines, and for what is not JSON."""
        if not self.is_json or not self.text.strip():
            return None
        try:
            return json.loads(self.text, strict=False)  # Telegram leaves control characters unescaped.
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                return None
            raise InputError(f"{self.line(error.lineno)}: this is not valid JSON ({error.msg}).") from error
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.path} holds JSON that is too deep, or a number that is too long."
            ) from error

    def numbered(self) -> Iterator[tuple[str, str]]:
        """Each line that is not blank, after its place."""
        return ((self.line(n), line.strip()) for n, line in enumerate(self.lines, 1) if line.strip())

    def line(self, number: int) -> str:
        return f"{self.path}, line {number}"


class Row(NamedTuple):
    place: str
    """Where the message stands, for errors."""
    fields: dict[str, Any]
    """Those of an `Utterance`, except that `at` may still be a date or a time of day, as text."""


@dataclass(slots=True)
class Record:
    """A conversation as a file gives it."""

    id: str | None
    rows: list[Row] = field(default_factory=list)
    agent: str | None = None


Reader = Callable[[Source], list[Record] | None]
"""Gives None if the file is not of its format."""


def by_conversation(name: str, rows: Iterable[Row]) -> list[Record]:
    """Gather single messages. A blank `conversation` continues the row above, and at first means `name`."""
    records: dict[str, Record] = {}
    for row in rows:
        name = str(row.fields.get("conversation") or name)
        record = records.setdefault(name, Record(name))
        record.agent = record.agent or str(row.fields.get("agent") or "") or None
        record.rows.append(row)
    return list(records.values())


def distinct_names(accounts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A name for each (id, name). An account keeps its first name, and a second Sam becomes "Sam (2)"."""
    names: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for account, name in accounts:
        if account not in names:
            uses[name.casefold()] += 1
            names[account] = name if uses[name.casefold()] == 1 else f"{name} ({uses[name.casefold()]})"
    return names


def validated[M: BaseModel](model: type[M], value: object, place: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"`{'.'.join(map(str, first['loc']))}`" if first["loc"] else "it"
        problem = first["msg"].removeprefix("Value error, ")
        found = "is missing" if first["type"] == "missing" else f"is {first['input']!r:.60}: {problem}"
        raise InputError(f"{place}: {where} {found}.") from error
