"""How a model's Markdown is read, split and written for each network."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.connectors.discord import speech as discord
from chimein.connectors.markdown import Span, read_markdown
from chimein.connectors.slack import speech as slack
from chimein.connectors.splitting import styled_messages
from chimein.connectors.telegram import speech as telegram
from chimein.connectors.text import INVISIBLE, utf16_length

PIECES = ["\n```py\n", "\n```\n", "```", "**", "*", "`", "_", "\n", " ", "    ", "word", "🙂" * 30, "x" * 90]
PIECES += ["@everyone", "<!channel>", "!", "# ", "|a|b|\n|-|-|\n", "https://a.test/_x_", "[a](b)", "\0", "\r"]
texts = st.lists(st.sampled_from(PIECES) | st.text("a é\t<>[]~|\\", max_size=4), max_size=40).map("".join)


def words(spans):
    return "".join(span.text for span in spans)


def on_discord(text):
    return list(discord.chat_messages(text))


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**3**4 and a * b * c",
        "call __init__ on my_snake_case with *args, **kwargs",
        r"C:\Users\*\new and \\server\share match \d+\.",
        "<b>x</b> &amp; <https://a.test> ~5 to ~7",
        "https://a.test/_private_/a*b*c",
        "1. one\n   - nested\n\n> quoted\n---\n#7 is open",
        "[1]: https://a.test",
    ],
)
def test_marks_that_were_not_meant_as_formatting_are_kept(text):
    spans = read_markdown(text)
    assert words(spans).rstrip() == text
    assert all(span.styles <= {"link"} for span in spans)


def test_formatting_is_read():
    spans = read_markdown("## Plan\n* **do `x`** or _y_, ~~z~~ 这是**重点**")
    assert [(span.text, *sorted(span.styles)) for span in spans] == [
        ("Plan", "bold"),
        ("\n- ",),
        ("do ", "bold"),
        ("x", "bold", "code"),
        (" or ",),
        ("y", "italic"),
        (", ",),
        ("z", "strike"),
        (" 这是",),
        ("重点", "bold"),
        ("\n",),
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Use **`ls` now** or *not*.", "Use **`ls` now** or *not*."),
        ("So 2*3*4, __init__, a_b, ||x||", r"So 2\*3\*4, \_\_init\_\_, a_b, \||x\||"),
        ("See [your bank](https://a.test/x_y_).", "See your bank (https://a.test/x_y_)."),
        ("See [it](discord://x)", r"See [it]\(discord://x)"),
        ("In <#123> at <t:1:R>", f"In <{INVISIBLE}#123> at <{INVISIBLE}t:1:R>"),
        ("Try\n>>> 1\n-# small", "Try\n\\>>> 1\n\\-# small"),
        ("Cut:\n```py\nif x:\n    y", "Cut:\n```py\nif x:\n    y\n```"),
        ("Here: ```py\nx = 1```\nDone.", "Here:\n```py\nx = 1\n```\nDone."),
        ("Run ```ls```", "Run `ls`"),
        ("1. Run\n   ~~~sh\n   ls\n   ~~~", "1. Run\n```sh\nls\n```"),
        ("````\n```\n````", f"```\n`{INVISIBLE}`{INVISIBLE}`\n```"),
        ("| a | long |\n|---|---|\n| wide | b |", "```\na    | long\nwide | b\n```"),
    ],
)
def test_what_discord_is_sent(text, written):
    assert on_discord(text) == [written]


def test_a_code_block_that_fits_in_a_message_moves_there_whole():
    prose, block = "word " * 240 + "end", "```py\n" + "print(1)\n" * 150 + "```"
    assert on_discord(f"{prose}\n{block}\nDone.") == [prose, f"{block}\nDone."]


def test_a_style_goes_on_in_the_next_message():
    parts = on_discord("So **" + "word " * 500 + "end**")
    assert [part.count("**") for part in parts] == [2, 2]


def test_a_long_code_block_is_code_in_every_message_on_slack_and_telegram():
    lines = [f"    print('🙂', {number})" for number in range(400)]
    text = "\n".join(["```py", *lines, "```"])
    on_slack = [part for post in slack.chat_messages(text) for part in post["blocks"][0]["elements"]]
    assert [part["type"] for part in on_slack] == ["rich_text_preformatted"] * 3
    assert "\n".join(part["elements"][0]["text"] for part in on_slack).split("\n") == lines
    on_telegram = [(code.type, code.extract_from(said)) for said, [code] in telegram.chat_messages(text)]
    assert [type for type, _ in on_telegram] == ["pre"] * 3
    assert "\n".join(code for _, code in on_telegram).split("\n") == lines


@given(texts)
def test_any_text_is_split_into_messages_that_fit_and_lose_nothing(text):
    messages = list(styled_messages(text, 80, discord._written))
    for spans in messages:
        written = discord._written(spans)
        assert utf16_length(written) <= 80
        assert written.strip()
        assert written.count("```") == 2 * sum(span.is_block for span in spans)
        assert "@everyone" not in written
        assert not written.startswith("!")

    def letters(spans: list[Span]):
        return "".join(words(spans).replace(INVISIBLE, "").split())

    assert "".join(map(letters, messages)) == letters(read_markdown(text))
