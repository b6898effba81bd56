"""Finding a format by name or from a model, and reading what a prompt leaves open."""

from collections.abc import Iterable

from chimein.errors import InputError
from chimein.parsers.events import Event
from chimein.parsers.formats import BUILT_IN, HERMES
from chimein.parsers.grammar import read_output
from chimein.parsers.lexer import Lexer
from chimein.parsers.reader import Format, Reader, Signs
from chimein.parsers.values import Tool

type Parser = Lexer[Event]

_PROMPT_END_CHARS = 256

_formats = list(BUILT_IN)


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def format_names() -> list[str]:
    return sorted(format.name for format in _formats)


def get_format(format: str | Format) -> Format:
    """Look a format up by name, in any case and with `-` or `_`."""
    if isinstance(format, Format):
        return format
    wanted = _canonical(str(format))
    for known in _formats:
        if _canonical(known.name) == wanted:
            return known
    raise InputError(f"Unknown format {format!r}. Choose one of: {', '.join(format_names())}.")


def register(format: Format) -> None:
    """Add a format. Detection tries it before those that are already known."""
    if _canonical(format.name) in map(_canonical, format_names()):
        raise InputError(f"There is already a format named {format.name!r}. Choose another name.")
    _formats.insert(0, format)


def create(format: str | Format, *, thinking: bool = False, tools: Iterable[Tool] | None = None) -> Parser:
    """Make a parser for one output. Its `feed(text)` and `finish()` each return a list of events.

    Args:
        thinking: The prompt ended inside an open reasoning block; see `opens_reasoning`.
        tools: The request's tools. Their schemas type the values that a format writes as bare text.
    """
    reader = Reader(get_format(format), tools or ())
    return Lexer((reader.format.grammar or read_output)(reader, thinking), reader.events)


def detect_format(template: str | None, model_type: str | None) -> str:
    """Name a model's format. The template outranks the type, which fine-tunes leave unchanged."""
    return next((f for f in _formats if _fits(f.signs, template, model_type)), HERMES).name


def _fits(signs: Signs, template: str | None, model_type: str | None) -> bool:
    type_fits = model_type in signs.model_types
    if not template:
        return type_fits
    template_fits = any(all(cue in template for cue in cues) for cues in signs.in_template)
    return template_fits and (type_fits or not signs.needs_model_type)


def _ending(prompt: str, candidates: Iterable[str]) -> str | None:
    end = prompt[-_PROMPT_END_CHARS:].rstrip()
    return next((marker for marker in candidates if marker and end.endswith(marker.rstrip())), None)


def opens_reasoning(format: str | Format, prompt: str) -> bool:
    """Whether a rendered prompt ends by opening a reasoning block: the `thinking` that its parser needs."""
    return _ending(prompt, get_format(format).reasoning) is not None


def answer_opener(format: str | Format, prompt: str) -> str:
    """What to append to a rendered prompt so that content comes next. Feed it to the parser too."""
    format = get_format(format)
    return "" if _ending(prompt, [format.answer_opener]) else _closer(format, prompt) + format.answer_opener


def _closer(format: Format, prompt: str) -> str:
    opener = _ending(prompt, format.reasoning)
    return (format.skip_reasoning or format.reasoning[opener]) if opener else ""


def reasoning_block(format: str | Format, prompt: str, reasoning: str) -> str:
    """What to append to a rendered prompt so that the model has reasoned in these words, and is done."""
    format = get_format(format)
    opener = next(iter(format.reasoning), "") if reasoning and not opens_reasoning(format, prompt) else ""
    return opener + reasoning + _closer(format, prompt + opener)


def call_opener(format: str | Format, known: str = "") -> str:
    """The text that begins a call. Of a format's several openers, the first that is found in `known`."""
    format = get_format(format)
    return format.call_opener or min(format.calls, key=lambda marker: marker not in known, default="")


def may_reason(format: str | Format, template: str | None, prompt: str) -> bool:
    """Whether reasoning may come before the answer to this prompt."""
    format = get_format(format)
    if opens_reasoning(format, prompt):
        return True
    if _ending(prompt, [*format.reasoning.values(), format.answer_opener]):
        return False
    if (cues := format.signs.reasons_unasked) is None:
        cues = (*format.reasoning, *format.reasoning.values())
    return any(cue in (template or "") for cue in cues)
