import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.core.speech.phrases import MAX_WORDS, WORD, Phraser
from chimein.testing import chunkings


def phrases(chunks):
    phraser = Phraser()
    return [phrase for chunk in chunks for phrase in phraser.feed(chunk)] + phraser.finish()


@pytest.mark.parametrize(
    "expected",
    [
        "It is 3.5 km away.| Ask Dr. Lee at 18:45.",
        "It costs 1,250 euros,| e.g. at example.com or from J. K. Smith.",
        "Sam, the pool is shut,| sadly, but not for long,| I hope.",
        "No,| not today, no.| Yes, tomorrow.",
        "Oui,| bien sûr.",
        "It sank in 1912.| Really?| Yes!",
        'She said "go."| Then she left.',
        "Steps:\n|1. Heat the oven.|\n2. Bake it.",
        "先预热烤箱，|然后打四个鸡蛋。|温度是3.5度！|好吗？",
        "はい、|そうですね、今日は晴れです。|傘は要りません。",
    ],
)
def test_a_reply_is_cut_in_the_same_places_however_it_streams(expected):
    for chunks in chunkings(expected.replace("|", "")):
        assert phrases(chunks) == expected.split("|")


def test_a_phrase_is_ready_before_the_reply_is():
    assert Phraser().feed("First heat the oven,") == ["First heat the oven,"]
    assert Phraser().feed("It is 3.") == []


@given(st.lists(st.text("ab 3.,?\n好。", max_size=40)))
def test_no_word_is_lost_and_no_phrase_is_endless(chunks):
    found, text = phrases(chunks), "".join(chunks)
    assert text.startswith("".join(found))
    assert not any(character.isalnum() for character in text[len("".join(found)) :])
    assert all(0 < len(WORD.findall(phrase)) <= MAX_WORDS for phrase in found)


def test_a_long_first_clause_is_begun_before_its_end_has_been_written():
    words = "The sky looks blue to us because air scatters light in all directions. It turns red at dusk."
    assert phrases(f"{word} " for word in words.split()) == [
        "The sky looks blue",
        " to us because air scatters light in all directions.",
        " It turns red at dusk.",
    ]
    assert phrases([words])[0] == "The sky looks blue to us because air scatters light in all directions."
    assert Phraser().feed("Der Himmel sieht blau aus weil die Luft blaues") == [
        "Der Himmel sieht blau aus weil die Luft"
    ]
