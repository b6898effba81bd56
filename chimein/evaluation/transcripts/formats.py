"""Opens a file, folder or zip, and hands it to the reader of its format."""

import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from chimein.errors import InputError
from chimein.evaluation.transcripts import discord, irc, own, slack, table, telegram, webvtt, whatsapp
from chimein.evaluation.transcripts.records import Reader, Record, Source

_JSON_EXPORTS: tuple[Reader, ...] = (telegram.read, discord.read, slack.read_day)
_TEXT_EXPORTS: tuple[Reader, ...] = (webvtt.read, whatsapp.read, irc.read)
# The first reader that knows the file takes it.
_READERS = (*_JSON_EXPORTS, own.read_json, table.read, *_TEXT_EXPORTS, own.read_lines)
_EXPORT_SUFFIXES = (".json", ".txt", ".log", ".weechatlog", ".vtt")
# Where one of these is present, the files beside it are the chat's attachments.
_MAIN_FILES = ("_chat.txt", "result.json")
_SQLITE_START, _ZIP_START = b"SQLite format 3\0", b"PK\3\4"


def read_records(path: Path) -> list[Record]:
    try:
        if path.is_dir():
            files = (each for each in path.resolve().rglob("*") if each.is_file())
            return _read_folder(path, [Source(each, each.read_bytes) for each in files])
        with path.open("rb") as file:
            start = file.read(len(_SQLITE_START))
            if start == _SQLITE_START:
                return own.read_store(path)
            if not start.startswith(_ZIP_START):
                return _read_file(Source(path, lambda: start + file.read()), _READERS)
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if any(member.flag_bits & 1 for member in members):
                raise zipfile.BadZipFile("it needs a password")
            sources = [Source(path / each.filename, partial(archive.read, each)) for each in members]
            return _read_folder(path, sources)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
        raise InputError(f"Cannot unzip {path}: {error}.") from error


def _read_file(source: Source, readers: Sequence[Reader]) -> list[Record]:
    return next((records for read in readers if (records := read(source)) is not None), [])


def _read_folder(path: Path, sources: list[Source]) -> list[Record]:
    """Files that name the same conversation, such as the days of an IRC channel, are joined in name order."""
    sources = [each for each in sources if each.path.suffix.lower() in _EXPORT_SUFFIXES]
    sources = sorted((each for each in sources if not each.path.name.startswith(".")), key=lambda s: s.path)
    if (channels := slack.read_export(sources)) is not None:
        return channels
    joined: dict[tuple[Path, str | None], Record] = {}
    for source in [each for each in sources if each.path.name in _MAIN_FILES] or sources:
        for record in _read_file(source, (*_JSON_EXPORTS, *_TEXT_EXPORTS)):
            if (first := joined.setdefault((source.path.parent, record.id), record)) is not record:
                first.rows += record.rows
    if not joined:
        raise InputError(f"{path} holds no export of WhatsApp, Telegram, Discord, Slack, IRC or WebVTT.")
    return list(joined.values())
