"""Slack's markup, to and from plain text. No I/O happens here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any
from xml.sax.saxutils import escape, unescape

from chimein.connectors.markdown import Span, fenced
from chimein.connectors.splitting import styled_messages

MAX_CHARACTERS = 3000

_USER = re.compile(r"<@([A-Z0-9]+)[|>]")
_TAG = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")


def mentioned_users(text: str) -> list[str]:
    return list(dict.fromkeys(_USER.findall(text)))


def plain_text(text: str, names: Mapping[str, str]) -> str:
    """A message as people see it. `names` are those of the users that it mentions."""

    def shown(tag: re.Match[str]) -> str:
        sign, target, label = tag.groups()
        match sign:
            case "@":
                return f"@{names.get(target) or label or target}"
            case "#":
                return f"#{label or target}"
            case "!":
                return label if "^" in target and label else f"@{target}"
        return f"{label} ({target})" if label and not target.endswith(label) else label or target

    return unescape(_TAG.sub(shown, text))


def chat_messages(text: str) -> Iterator[dict[str, Any]]:
    """Untrusted Markdown as arguments of chat.postMessage.

    Rich text holds words and styles apart, so Slack finds no ping or mark in the words.
    """
    for spans in styled_messages(text, MAX_CHARACTERS, _for_notifications):
        parts = [_part(list(run)) for _, run in groupby(spans, lambda span: span.is_block)]
        yield {
            "blocks": [{"type": "rich_text", "elements": parts}],
            "text": _for_notifications(spans),
            "mrkdwn": False,
            "parse": "none",
        }


def _for_notifications(spans: Sequence[Span]) -> str:
    return escape("".join(fenced(span) if span.is_block else span.text for span in spans))


def _part(spans: Sequence[Span]) -> dict[str, Any]:
    kind = "rich_text_preformatted" if spans[0].is_block else "rich_text_section"
    return {"type": kind, "elements": list(map(_element, spans))}


def _element(span: Span) -> dict[str, Any]:
    words = (
        {"type": "link", "url": span.text} if "link" in span.styles else {"type": "text", "text": span.text}
    )
    style = dict.fromkeys(sorted(span.styles - {"link"}), True)
    return {**words, "style": style} if style else words
