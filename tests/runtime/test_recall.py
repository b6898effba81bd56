import tracemalloc
from dataclasses import replace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.recall import ROOM, buried, is_found
from benchmarks.recall_facts import FACTS
from chimein.core.events import Edited, Message
from chimein.runtime.line_index import LineIndex
from chimein.runtime.recall import MAX_LINES, Recall
from chimein.stores import open_journal

pytestmark = pytest.mark.anyio

SMALL_TALK = [f"ivo: lovely weather on day {day}" for day in range(10)]


def messages(lines, room="den"):
    split = [line.split(": ", 1) for line in lines]
    return [
        Message(room, 0.0, n, id=str(n), speaker=who, text=text) for n, (who, text) in enumerate(split, 1)
    ]


async def found(lines, question, upto=None):
    store = open_journal(None)
    await store.append(messages(lines))
    return [line.text for line in await Recall(store, "den").look_up(question, upto or len(lines))]


async def test_facts_are_found_after_ten_thousand_messages(tmp_path):
    journal = buried(FACTS)
    async with open_journal(tmp_path / "rooms.db") as store:
        await store.append(journal)
        recall = Recall(store, ROOM)
        answers = [await recall.look_up(f"Ada, {fact[1]}", len(journal)) for fact in FACTS]
    assert sum(map(is_found, FACTS, answers, strict=True)) >= 0.95 * len(FACTS)
    assert max(map(len, answers)) <= MAX_LINES


async def test_nothing_comes_from_later_lines_other_rooms_or_other_subjects():
    lines = [*SMALL_TALK, "sam: the safe opens with 4417"]
    assert await found(lines, "how does the safe open?") == ["the safe opens with 4417"]
    assert await found(lines, "how does the safe open?", upto=10) == []
    assert await found(lines, "Ada, who painted Guernica?") == []
    store = open_journal(None)
    await store.append(messages(lines, room="attic"))
    assert await Recall(store, "den").look_up("how does the safe open?", 11) == []


@pytest.mark.parametrize("asking", ["Ada, what is the safe's code?", "ada tell me the safe's code"])
async def test_copies_of_the_question_do_not_crowd_out_the_answer(asking):
    copies = [f"lee: {asking}", "ivo: nice day"] * 30
    answer = "I wrote 4417 on the lid, since that is the code of the safe"
    assert answer in await found([*copies, f"sam: {answer}", *copies], asking)


@pytest.mark.parametrize(
    "rest",
    [
        ["sam: oops, 4471", *SMALL_TALK],
        [*SMALL_TALK, "lee: I changed the safe to 4471"],
        [*SMALL_TALK, "lee: it's 4471 now, not 4417"],
    ],
)
async def test_a_correction_follows_its_fact(rest):
    first, later = await found(["sam: the safe's code is 4417", *rest], "what is the safe's code?")
    assert ("4417" in first, "4471" in later) == (True, True)


async def test_a_long_paste_gives_the_passage_and_survives_a_cancelled_catch_up():
    padding = "Members keep the hall tidy and quiet. " * 3000
    store = open_journal(None)
    await store.append(messages([f"sam: {padding}The boathouse shuts at 21:45. {padding}"]))
    recall = Recall(store, "den")
    with anyio.CancelScope() as scope:
        scope.cancel()
        await recall.catch_up(1)
    assert scope.cancelled_caught
    (line,) = await recall.look_up("when does the boathouse shut?", 1)
    assert "The boathouse shuts at 21:45." in line.text
    assert len(line.text) < 500


async def test_an_erased_room_gives_nothing_and_a_short_one_is_not_read():
    assert await Recall(None, "den").look_up("where is the key?", 0) == []
    store = open_journal(None)
    await store.append(messages(["sam: the key is in the urn"]))
    await (recall := Recall(store, "den")).catch_up(1)
    await store.delete("den")
    assert await recall.look_up("where is the key?", 1) == []


ODD = st.lists(
    st.sampled_from([*'"*^():-+{}\0 \n＂的ー\u0301\ud800', "NEAR", " OR ", "NOT ", "words:", "safe"])
    | st.text()
).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ODD, ODD)
def test_any_text_is_only_text(said, asked):
    said = said.encode(errors="replace").decode()
    lines = anyio.run(found, [f"sam: {said}", *SMALL_TALK, "lee: xylograph"], f"{asked} {said}")
    assert len(lines) <= MAX_LINES


async def test_forms_of_a_word_and_words_of_like_meaning_match_and_lookalikes_do_not():
    lines = [*SMALL_TALK, "sam: we baked two pies", "lee: the rubbish goes on Friday", "kim: take care"]
    assert await found(lines, "who is baking a pie?") == ["we baked two pies"]
    assert await found(lines, "when is the trash?") == ["the rubbish goes on Friday"]
    assert await found(lines, "where is the car?") == []


async def test_going_through_a_history_of_photos_holds_few_of_them_at_once(tmp_path):
    photo = "data:image/png;base64," + "A" * 1_000_000
    async with open_journal(tmp_path / "rooms.db") as store:
        await store.append([replace(each, frames=(photo,)) for each in messages(SMALL_TALK * 2)])
        await Recall(store, "den").catch_up(1)  # What is loaded only once is not counted.
        tracemalloc.start()
        try:
            await Recall(store, "den").catch_up(20)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 10_000_000


@pytest.mark.parametrize(
    ("text", "is_rebuilt"),
    [("", False), ("the shed opens with 9902", False), ("so so. " * 90 + "the shed opens with 9902", True)],
)
async def test_a_changed_line_is_found_by_its_new_words_alone(monkeypatch, text, is_rebuilt):
    lines = messages(["sam: the safe opens with 4417", *SMALL_TALK, "lee: the gate key is under the pot"])
    await (store := open_journal(None)).append(lines)
    await (recall := Recall(store, "den")).catch_up(len(lines))
    await store.append([Edited("den", 0.0, len(lines) + 1, id="1", of=1, speaker="sam", text=text)])
    recall.forget(1)
    built, begin = [], LineIndex.__init__
    monkeypatch.setattr(LineIndex, "__init__", lambda *given: built.append(begin(*given)))

    async def ask(question):
        return " ".join(line.text for line in await recall.look_up(question, len(lines)))

    assert await ask("which safe has 4417?") == ""
    assert ("9902" in await ask("how does the shed open?")) == bool(text)
    assert "pot" in await ask("where is the gate key?")
    assert len(built) == is_rebuilt
