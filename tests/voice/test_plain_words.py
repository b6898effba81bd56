from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.core.speech.phrases import Phraser
from chimein.core.speech.plain import spoken
from chimein.testing import chunkings


def said(chunks):
    phraser = Phraser()
    phrases = [phrase for chunk in chunks for phrase in phraser.feed(chunk)] + phraser.finish()
    return " ".join(spoken(phrase, before=before).text for before, phrase in pairwise(["", *phrases]))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("## Cake 🎂\n**Heat** the _oven_, then ~~fry~~ `bake`. 🎉", "Cake Heat the oven, then fry bake."),
        ("**Yes, really. Do it.** __Now__!", "Yes, really. Do it. Now!"),
        ("See [the guide, part two](https://example.com/a_(b),c?d=1).", "See the guide, part two."),
        ("Go to https://example.com/a,b?c=d_e. Then wait.", "Go to link. Then wait."),
        ("Try <https://example.com>, www.example.org or (example.net/help).", "Try link, link or (link)."),
        ("**https://de.example.org/wiki/Köln**!", "link!"),
        ("![A cat](cat.png) sits [here][1].", "A cat sits here."),
        ("- Eggs\n  * 2 pears\n+ [x] Milk\n> Quoted\n---\n1. Go", "Eggs 2 pears Milk Quoted 1. Go"),
        ("Run:\n```bash\nmake all\n```\nDone.", "Run: make all Done."),
        ("| Day | High |\n|:---|---:|\n| Mon | 21 |", "Day, High, Mon, 21,"),
        ("Great 👍🏽! We 👨‍👩‍👧 love❤️it ✅ 🇫🇷 1️⃣", "Great! We love it 1"),
        ("One<br>two <b>three</b> &amp; 4\\. Go", "One two three & 4. Go"),
        ("请看https://example.com/a。**好的**😀", "请看link。 好的"),
        ("🎉", ""),
    ],
)
def test_markup_links_and_emoji_are_not_said_however_the_reply_streams(written, plain):
    for chunks in chunkings(written):
        assert said(chunks) == plain


@pytest.mark.parametrize(
    "text",
    [
        "Play F# in C# for 2 * 3 bars, or 2*3.",
        "It is -5 °C, and 3 < 4 > 2.",
        "Write to sam_jones@example.com about example.com and/or my_file.",
        "The sum comes to, - 3 or so.",
        "Room #4 costs $5 + 20%.",
        "क्‍या می‌خواهم",
    ],
)
def test_marks_that_mean_something_are_kept(text):
    assert said([text]) == text


@given(
    st.lists(st.sampled_from([*"ab 好\n*_`#|[]()<>-.,\0🎉", "www.", "x.io/", "https://", "&amp;"])).map(
        "".join
    )
)
def test_each_spoken_word_has_a_place_in_what_was_written(written):
    found = spoken(written)
    assert len(found.ends) == len(found.words)
    assert found.ends == sorted(found.ends)
    assert all(0 < end <= len(written) for end in found.ends)
