"""`chimein parse`: see how a raw model output is read."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chimein.errors import InputError

if TYPE_CHECKING:
    from chimein.parsers import Parsed


def parse(
    file: Annotated[Path | None, typer.Argument(help="The raw output. Default: standard input.")] = None,
    format: Annotated[str, typer.Option(help="The model family's format, such as qwen3-xml.")] = "hermes",
    thinking: Annotated[
        bool, typer.Option("--thinking", help="The prompt opened a reasoning block.")
    ] = False,
    tools: Annotated[Path | None, typer.Option(help="A JSON list of tools, to type bare values.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Split a raw model output into reasoning, content, tool calls and an action."""
    from chimein import parsers

    parser = parsers.create(format, thinking=thinking, tools=_load_tools(tools) if tools else None)
    # Shells and editors add whitespace, which would hide a stop token at the end.
    parsed = parsers.collect(parser.feed(_read(file).rstrip()) + parser.finish())
    report = asdict(parsed) | {"action": _action(parsed)}
    if as_json:
        print(json.dumps(report))
        return
    for label, value in report.items():
        for item in value if isinstance(value, list) else filter(None, [value]):
            text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
            line = f"{label.removesuffix('s').replace('_', ' '):<12}{text}".replace("\n", "\n" + " " * 12)
            print(line.encode(errors="backslashreplace").decode())  # JSON can escape half a surrogate pair.


def _action(parsed: Parsed) -> dict[str, Any]:
    from chimein.parsers import ActionParser

    parser = ActionParser()
    parser.feed(parsed.content)
    action = parser.finish()
    return {"action": action.action, "text": action.text, "question": action.delegated_question}


def _read(file: Path | None) -> str:
    from chimein.parsers import MAX_OUTPUT_CHARS

    name = file or "standard input"
    try:
        if file is None or str(file) == "-":
            text = sys.stdin.read(MAX_OUTPUT_CHARS + 1)
        else:
            with file.open(encoding="utf-8-sig", newline="") as stream:
                text = stream.read(MAX_OUTPUT_CHARS + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {name} as UTF-8 text: {error}") from None
    if len(text) > MAX_OUTPUT_CHARS:
        raise InputError(f"Cannot read {name}: it is longer than {MAX_OUTPUT_CHARS:,} characters.")
    return text


def _load_tools(file: Path) -> list[Any]:
    try:
        tools = json.loads(_read(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not JSON: {error}") from None
    if not isinstance(tools, list):
        raise InputError(f"{file} must hold a JSON list of tools.")
    return tools
