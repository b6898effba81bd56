"""An agent's Markdown as HTML that a page can show: it runs nothing, and fetches nothing."""

from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

# Rendering holds up every room, so anything longer is left as plain text.
MAX_CHARACTERS = 20_000
# A table fills out its short rows, so a little text can make a great deal of HTML.
MAX_HTML_CHARACTERS = 10 * MAX_CHARACTERS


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


_MARKDOWN = _Markdown("gfm-like", {"html": False, "breaks": True}, renderer_cls=_Renderer)
assert _MARKDOWN.linkify is not None
_MARKDOWN.linkify.set({"fuzzy_link": False})  # Or main.py would be a site in Paraguay.


def render(text: str) -> str | None:
    """None if it is too long."""
    if len(text) > MAX_CHARACTERS:
        return None
    html: str = _MARKDOWN.render(text)
    return html if len(html) <= MAX_HTML_CHARACTERS else None
