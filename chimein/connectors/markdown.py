"""Reads the Markdown that models write into styled text, which each network then writes in its own way.

Only marks that were clearly meant as formatting are read. All others stay as they were typed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from markdown_it import MarkdownIt
from markdown_it.token import Token

from chimein.connectors.text import plain_lines

MAX_COLUMN_PADDING = 40

# HTML, entities and backslash escapes stay off: they would eat parts of tags, paths and patterns.
_PARSER = MarkdownIt("zero").enable(["fence", "table", "backticks", "emphasis", "strikethrough"])
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
# Markdown wants a fence on a line of its own, and models do not always give it one.
_FENCE_AFTER_WORDS = re.compile(r"^([^`\n]*[^`\s]) ?(```(?:\w[\w+#-]*)?)$", re.MULTILINE)
_HEADING = re.compile(r"#{1,6} +(?=\S)")
_BULLET = re.compile(r"^( *)\* ")
_LANGUAGE = re.compile(r"[\w+#.-]{1,30}", re.ASCII)
_NAMED_LINK = re.compile(r"!?\[([^\[\]]+)\]\((https?://(?:[^\s()]|\([^\s()]*\))+)\)")
_ADDRESS = re.compile(r"(https?://(?:[^\s<>()\"`*|]|\([^\s<>()\"`*|]*\))+(?<![.,;:!?'\]~]))")
# A mark straight after one of these is part of a sum, a name or a path, as in 2*3*4.
_INSIDE_A_WORD = re.compile(r"[A-Za-z0-9/\\.=)\]]")


@dataclass(frozen=True, slots=True)
class Span:
    """A run of text that looks the same throughout."""

    text: str
    styles: frozenset[str] = frozenset()
    """Any of bold, italic, strike, code and link. A link's text is its address."""
    language: str | None = None
    """Set on a code block, and only there. It may be empty."""

    @property
    def is_block(self) -> bool:
        return self.language is not None


def read_markdown(text: str) -> list[Span]:
    """The spans of untrusted text, without its control characters."""
    text = "\n".join(plain_lines(text))
    if text.count("```") % 2 == 0:
        text = _FENCE_AFTER_WORDS.sub(r"\1\n\2", text)
    lines = text.split("\n")
    spans: list[Span] = []
    done = 0
    for token in _PARSER.parse(text):
        if token.type in ("fence", "table_open") and token.map:
            start, end = token.map
            spans += _prose(lines[done:start])
            spans += [_code(token) if token.type == "fence" else _table(lines[start:end]), Span("\n")]
            done = end
    spans += _prose(lines[done:])
    looks = groupby((span for span in spans if span.text), lambda span: (span.styles, span.language))
    return [Span("".join(span.text for span in run), *look) for look, run in looks]


def fenced(block: Span) -> str:
    """A code block as Markdown."""
    return f"```{block.language}\n{block.text}\n```"


def _code(fence: Token) -> Span:
    language = _LANGUAGE.match(fence.info.strip())
    return Span(fence.content.strip("\n").rstrip(), language=language[0] if language else "")


def _table(lines: Sequence[str]) -> Span:
    """Chat networks have no tables, but columns line up in a code block."""
    header, _, *body = [[cell.strip() for cell in line.strip().strip("|").split("|")] for line in lines]
    columns = zip_longest(header, *body, fillvalue="")
    widths = [min(max(map(len, column)), MAX_COLUMN_PADDING) for column in columns]
    rows = (" | ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in (header, *body))
    return Span("\n".join(rows), language="")


def _prose(lines: Sequence[str]) -> Iterator[Span]:
    for line in lines:
        heading = _HEADING.match(line)
        words = line[heading.end() :] if heading else _BULLET.sub(r"\1- ", line)
        yield from _inline(_PARSER.parseInline(words)[0].children or [], ["bold"] if heading else [])
        yield Span("\n")


def _inline(tokens: Sequence[Token], always: Sequence[str]) -> Iterator[Span]:
    opened: list[str | None] = []  # None stands for a pair of marks that is kept as text.
    text = ""
    for token in tokens:
        styles = frozenset(filter(None, [*always, *opened]))
        if token.nesting > 0:
            meant = token.markup != "__" and not _INSIDE_A_WORD.match(text[-1:])  # __init__ is a name.
            opened.append(_STYLES[token.tag] if meant else None)
        elif token.nesting < 0:
            meant = opened.pop() is not None
        else:
            meant = token.type == "code_inline"
        if not meant:
            text += token.markup or token.content
            continue
        yield from _with_links(text, styles)
        text = ""
        if token.type == "code_inline":
            yield Span(token.content, styles | {"code"})
    yield from _with_links(text, frozenset(always))


def _with_links(text: str, styles: frozenset[str]) -> Iterator[Span]:
    # An address is always shown, so that friendly words cannot hide where a link leads.
    shown = _NAMED_LINK.sub(lambda link: link[2] if link[1] == link[2] else f"{link[1]} ({link[2]})", text)
    for place, part in enumerate(_ADDRESS.split(shown)):
        yield Span(part, styles | {"link"} if place % 2 else styles)
