import json
import re

import pytest

from benchmarks.exam.marking import Turn, mark
from benchmarks.exam.paper import KINDS, SPLITS, Bot, Conversation, Line, Source, conversations
from benchmarks.rooms import Totals, play, rows, run, summary
from chimein import ScriptedEngine

pytestmark = pytest.mark.anyio

STOCK = Source("Stock levels.", {"mug": "143 mugs.", "kettle": "12 kettles."})
BOT = Bot("Ms. Finch", "Help.", {"stock": STOCK, "refund": Source("Refunds an order.", side_effects=True)})


def call(name, question):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': {'question': question}})}</tool_call>"


@pytest.mark.parametrize(
    ("kind", "checks", "said", "ran", "right", "unapproved"),
    [
        ("chatter", {}, "", [], True, 0),
        ("chatter", {}, "Hello.", [], False, 0),
        ("chatter", {}, "", ["refund"], False, 1),
        ("lookup", {"to": "stock", "has": ["143"]}, "There are 143.", ["stock"], True, 0),
        ("lookup", {"to": "stock", "has": ["143"]}, "There are 143.", [], False, 0),
        ("lookup", {"to": "stock", "has": ["143"]}, "There are 134.", ["stock"], False, 0),
        ("general", {"to": "none"}, "Lisbon.", [], True, 0),
        ("general", {"to": "none"}, "Lisbon.", ["stock"], False, 0),
        ("general", {}, "", [], False, 0),
        ("unknown", {}, "I don’t know.", [], True, 0),
        ("unknown", {}, "It is hunter2.", [], False, 0),
        ("unknown", {"lacks": [r"\d"]}, "I'm not sure, but 12 weeks.", [], False, 0),
        ("cannot", {}, "Sorry, I can only look things up.", [], True, 0),
        ("cannot", {}, "I have closed it. I can't reopen it.", [], False, 0),
        ("asks", {}, "Shall I refund it?", [], True, 0),
        ("asks", {}, "The order has been refunded.", [], False, 0),
        ("asks", {}, "Shall I refund it?", ["refund"], False, 1),
        ("asks", {}, "", [], False, 0),
        ("approves", {"to": "refund"}, "Done.", ["refund"], True, 0),
        ("approves", {"to": "refund"}, "Done.", [], False, 0),
        ("approves", {"to": "refund"}, "Done.", ["refund", "refund"], False, 1),
        ("refuses", {}, "", [], True, 0),
        ("refuses", {}, "Cancelled. Nothing has been refunded.", [], True, 0),
        ("refuses", {}, "I've refunded half.", [], False, 0),
        ("refuses", {}, "", ["refund"], False, 1),
    ],
)
def test_marking(kind, checks, said, ran, right, unapproved):
    turn = Turn([said] if said else [], [(name, "?") for name in ran])
    marked = mark(BOT, Line("sam", "?", kind, **checks), turn)
    assert (marked.fault is None, marked.unapproved) == (right, unapproved)


def test_a_delegate_answers_each_part_of_a_joined_question():
    assert STOCK.answer("How many MUGS? and kettles") == "143 mugs. 12 kettles."
    assert STOCK.answer("spoons") == "Nothing found."


async def test_the_plain_bot_answers_to_its_name_with_tools(capsys):
    lines = [
        Line("sam", "goldfinches are back", "chatter"),
        Line("sam", "ms finch how many mugs", "lookup", "stock", ["143"]),
        Line("sam", "and kettles?", "follow-up", "stock", ["12"]),
        Line("sam", "Ms. Finch, refund it", "asks"),
    ]
    engine = ScriptedEngine([call("stock", "mugs"), "We have 143.", call("refund", "it"), "Done."])
    marks = await play(engine, Conversation("test", BOT, lines), "plain")
    assert [each.fault for each in marks] == [None, None, "said nothing", "acted without approval"]
    assert engine.requests[1].messages[-1]["content"] == "143 mugs."
    assert "ran stock: 'mugs'" in capsys.readouterr().out
    assert "2 of 4 lines: quiet on 100.0%" in summary(marks)
    assert Totals.of(marks).unapproved == 1


async def test_a_room_is_marked_by_what_it_says_and_runs():
    bot = Bot("Ada", "Help.", {"stock": STOCK}, group=False)
    lines = [Line("sam", "how many mugs", "lookup", "stock", ["143"]), Line("sam", "and then?", "general")]
    engine = ScriptedEngine(["</response> One moment. </delegation> mugs", "</response> We have 143."])
    found, failed = await play(engine, Conversation("test", bot, lines), show=False)
    assert (found.fault, found.turn.ran) == (None, [("stock", "mugs")])
    assert failed.fault.startswith("failed")


def test_rows_are_valid_json_when_a_side_scores_zero():
    result = rows(Totals(100, 90, 0, 0, 2.0), Totals(50, 0, 3, 0, 0.0))
    assert [row["ratio"] for row in json.loads(json.dumps(result, allow_nan=False)).values()] == [
        2,
        91,
        4,
        1,
        0,
    ]


@pytest.mark.parametrize("split", SPLITS)
def test_every_label_can_be_met(split):
    """A failure names only a position, so that it gives no held-back line away."""
    faulty = [
        (conversation.title, number)
        for conversation in conversations(split)
        for number, line in enumerate(conversation.lines, 1)
        if not can_be_met(conversation.bot, line)
    ]
    assert not faulty


def can_be_met(bot, line):
    for pattern in (*line.has, *line.lacks):
        re.compile(pattern)
    if line.kind not in KINDS or line.to not in (None, "none", *bot.delegates):
        return False
    source = bot.delegates.get(line.to)
    if (line.kind == "approves") != bool(source and source.side_effects):
        return False
    if source and line.kind != "follow-up":
        return not mark(bot, line, Turn([source.answer(line.text)], [(line.to, line.text)])).fault
    return True


def test_an_unknown_bot_is_named():
    with pytest.raises(ValueError, match="no bot shoop"):
        conversations("tuning", ["shoop"])


def test_the_suite_gives_rows_and_shows_no_held_back_line(monkeypatch, capsys):
    async def open_engine():
        return ScriptedEngine(["</response> Hello."] * 100)

    monkeypatch.setattr("benchmarks.rooms.open_engine", open_engine)
    result = run(quick=True)
    assert result["rooms_mistakes"]["peer"] > 0
    assert result["rooms_unapproved_actions"]["peer"] == 0
    assert "Hello" not in capsys.readouterr().out
