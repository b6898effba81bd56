"""An agent's Markdown as HTML that a page can show: it runs nothing, and fetches nothing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

# Rendering holds up every room, so anything longer is left as plain text.
MAX_CHARACTERS = 20_000
# A little text can make a great deal of HTML: a table fills out its short rows, and a link can be reused.
MAX_TABLE_CELLS = 10_000
MAX_HTML_CHARACTERS = 10 * MAX_CHARACTERS

_TIMES = re.compile(
    r"""
      (?<=[A-Za-z0-9)]) \*\*? (?=[0-9])     # 2*3, x**2
    | (?<=[0-9)]) \* (?=\()                 # 2*(3+4)
    | (?<=[A-Za-z0-9]) \* (?=[A-Za-z])      # a*b
    """,
    re.VERBOSE,
)


class _Renderer(RendererHTML):
    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """Loading an image would tell its site who is reading, and whatever the model put in its address."""
        return escape(f"![{tokens[idx].content}]({tokens[idx].attrs['src']})")

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        tokens[idx].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
        return self.renderToken(tokens, idx, options, env)

    def td_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """The page's security policy forbids `style`."""
        if style := tokens[idx].attrs.pop("style", None):
            tokens[idx].attrs["align"] = str(style).removeprefix("text-align:")
        return self.renderToken(tokens, idx, options, env)

    th_open = td_open


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def _keep_times_sign(state: StateInline, silent: bool) -> bool:
    """As emphasis, 2*3*4 would read 234."""
    if found := _TIMES.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


_MARKDOWN = _Markdown("gfm-like", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_MARKDOWN.inline.ruler.before("emphasis", "times_sign", _keep_times_sign)
assert _MARKDOWN.linkify is not None
_MARKDOWN.linkify.set({"fuzzy_link": False})  # Or main.py would be a site in Paraguay.


@lru_cache(maxsize=8)  # Each of a room's sockets asks for the same text.
def render(text: str) -> str | None:
    """None if it is too large."""
    if len(text) > MAX_CHARACTERS:
        return None
    lines = text.split("\n")
    if len(lines) * max(line.count("|") for line in lines) > MAX_TABLE_CELLS:
        return None
    # A single line is a sentence. As a block, the answer "42." would be an empty list.
    html: str = _MARKDOWN.render(text) if "\n" in text else f"<p>{_MARKDOWN.renderInline(text)}</p>\n"
    return html if len(html) <= MAX_HTML_CHARACTERS else None
