"""CSV and its relatives: a header row, then a message on each row."""

import csv
import re
from collections.abc import Iterator

from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row, Source, by_conversation

_HEADER_WITHIN = 20  # Rows.
_COLUMN_NAMES = {
    "speaker": ("speaker", "author", "sender", "user", "username", "name", "from"),
    "text": ("text", "message", "content"),
    "at": ("at", "time", "timestamp"),
    "conversation": ("conversation", "room", "channel"),
    **{name: (name,) for name in ("date", "agent", "label", "kind", "reply_to")},
}
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d")


def read(source: Source) -> list[Record] | None:
    for delimiter in ",;\t|":
        for skipped, line in enumerate(source.lines[:_HEADER_WITHIN]):
            header = [cell.strip(' "\n').casefold().replace(" ", "_") for cell in line.split(delimiter)]
            columns = {
                field: header.index(found[0])
                for field, names in _COLUMN_NAMES.items()
                if (found := [name for name in names if name in header])
            }
            if "speaker" in columns and "text" in columns:
                return by_conversation(source.path.stem, _rows(source, skipped, delimiter, columns))
    if source.path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{source.path} needs a header row with the columns `speaker` and `text`.")
    return None


def _rows(source: Source, skipped: int, delimiter: str, columns: dict[str, int]) -> Iterator[Row]:
    reader = csv.reader(source.lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(
                    f"more cells than the header has. Put text that holds {delimiter!r} in quotes"
                )
            filled = [cell.strip() for cell in cells if cell.strip()]
            if not filled or cells == header or _is_total(filled):
                continue
            given = {field: cells[at].strip() for field, at in columns.items() if at < len(cells)}
            date, time = given.pop("date", ""), given.get("at", "")
            if date and (not time or _CLOCK.match(time)):
                given["at"] = f"{date} {time}".strip()
            fields = {field: value for field, value in given.items() if value or field == "text"}
            yield Row(source.line(skipped + reader.line_num), fields)
    except csv.Error as error:
        raise InputError(f"{source.line(skipped + reader.line_num)}: {error}.") from error


def _is_total(cells: list[str]) -> bool:
    """A spreadsheet's closing row: the word, and nothing but figures beside it."""
    return bool(_TOTAL.fullmatch(cells[0])) and not any(map(str.isalpha, "".join(cells[1:])))
