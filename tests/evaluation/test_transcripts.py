import json
from datetime import UTC, datetime

import anyio
import pytest

from chimein import Agent, Runtime
from chimein.engines import ScriptedEngine
from chimein.errors import InputError
from chimein.evaluation.transcripts import read_transcript

CSV = 'speaker,text,at,label\nsam,"Ada, où est-ce?",1.5,speak\nAda,Here.,2,\nlee,Fine; thanks,3,silent\n'
ROWS = [
    ("sam", "Ada, où est-ce?", 1.5, "speak"),
    ("Ada", "Here.", 2, None),
    ("lee", "Fine; thanks", 3, "silent"),
]
MESSAGES = [dict(zip(("speaker", "text", "at", "label"), row, strict=True)) for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_transcript(path, **options)

    return read


def rows(transcript):
    return [(m.speaker, m.text, m.at, m.label) for each in transcript.conversations for m in each.messages]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", "Kitchen chat, exported today\n\n" + CSV + ",,,\n"),
        (
            "a.csv",
            CSV.replace("speaker,text,at,label", "Author, Message, Time, LABEL").replace(
                "speak\n", "Speak\n"
            ),
        ),
        (
            "a.csv",
            'text;speaker;label;at\nAda, où est-ce?;sam;speak;1.5\nHere.;Ada;;2\n"Fine; thanks";lee;silent;3',
        ),
        (
            "a.txt",
            "speaker\ttext\tat\tlabel\nsam\tAda, où est-ce?\t1.5\tspeak\nAda\tHere.\t2\n"
            "lee\tFine; thanks\t3\tsilent",
        ),
        ("a.jsonl", json.dumps({"id": 7, "agent": "Ada", "messages": MESSAGES}) + "\r\n\r\n"),
        ("a.json", json.dumps(MESSAGES, indent=1)),
        ("a.csv", CSV.replace(" ", "\xa0")),
        ("a.csv", CSV + "Total,,6.5,\n"),
        ("a.csv", CSV.replace("lee,", "Subtotal:,2,,\nlee,") + ",TOTAL,3\n"),
        ("a.log", "\ufeff" + "\n".join(map(json.dumps, MESSAGES))),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, name, content):
    transcript = read(name, content)
    assert (rows(transcript), transcript.labels_inferred) == (ROWS, False)


def test_without_labels_speak_means_that_the_participant_spoke_next(read):
    transcript = read("a.txt", "sam: Lee: see http://x\n\nLee : at 12:30\nsam: ok\nsam: bye", agent="lee")
    assert transcript.labels_inferred
    assert [(text, label) for _, text, _, label in rows(transcript)] == [
        ("Lee: see http://x", "speak"),
        ("at 12:30", None),
        ("ok", "silent"),
        ("bye", None),
    ]


@pytest.mark.parametrize("name", ["Jan van der Berg", "Project manager", "Speaker 2", "2pac", "[AFK]sam"])
def test_any_name_may_speak_a_line(read, name):
    assert rows(read("a.txt", f"{name}: 5 apples\nAda: Yes."))[0][:2] == (name, "5 apples")


def test_labels_for_another_seat_are_not_used(read):
    transcript = read("a.jsonl", json.dumps({"agent": "Ada", "messages": MESSAGES}), agent="lee")
    assert [label for *_, label in rows(transcript)] == ["silent", "speak", None]


def test_dates_become_seconds(read):
    transcript = read("a.csv", "speaker,text,time\nsam,a,2025-01-31 09:30\nAda,b,2025-01-31T10:31:00+01:00")
    first, second = (at for _, _, at, _ in rows(transcript))
    assert second - first == 60


def times(read, *written, **options):
    lines = "".join(f"{'Ada' if n else 'sam'};hi;{each}\n" for n, each in enumerate(written))
    found = rows(read("a.csv", f"speaker;text;time\nAda;hello;\n{lines}", **options))[1:]
    return [f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for _, _, at, _ in found]


@pytest.mark.parametrize(
    "written",
    [
        *("14 Mar 2026 21:30", "2026/03/14 21:30", "14.03.2026 21:30", "3/14/26 9:30 PM", "14-Mar-26 21:30"),
        *("March 14, 2026 9:30 pm", "Sat, 14 Mar 2026 22:30:00 +0100", "14/03/2026, 16:30 -05:00"),
        *("21:30 14/03/2026", "2026-03-14 21:30 UTC", "1773523800"),
    ],
)
def test_a_date_may_be_written_in_many_ways(read, written):
    assert times(read, written) == ["2026-03-14 21:30"]


@pytest.mark.parametrize(
    ("written", "second"),
    [
        (["01/02/2026 23:59", "02/02/2026 00:01", "13/02/2026 09:00"], "2026-02-02 00:01"),
        (["01/02/2026 09:00", "01/03/2026 09:00", "01/13/2026 09:00"], "2026-01-03 09:00"),
        (["12/03/2026 09:00", "01/04/2026 09:00"], "2026-04-01 09:00"),  # Otherwise time would run backwards.
        (
            ["05/03/2026 09:00", "06/03/2026 09:00"],
            "2026-03-06 09:00",
        ),  # Unclear, but the pause is long anyway.
        ([f"03/0{day}/2026 {time}" for day in "1234" for time in ("00:01", "23:59")], "2026-03-01 23:59"),
        (["14/03/26 23:59", "15/03/26 00:01"], "2026-03-15 00:01"),
        (["26/03/14 23:59", "26/03/15 00:01"], "2026-03-15 00:01"),
        (["2026/03/04 09:00", "2026/03/05 09:00"], "2026-03-05 09:00"),
        (["14.03.2026 23:59", "00:01"], "2026-03-15 00:01"),
    ],
)
def test_the_whole_file_settles_the_order_of_day_and_month(read, written, second):
    assert times(read, *written)[1] == second


def test_an_unclear_order_that_matters_must_be_given(read):
    written = ("01/02/2026 23:59", "02/02/2026 00:01")
    with pytest.raises(InputError, match=r"line 4: `at` is '02/02/2026 00:01'.*--dates day-first"):
        times(read, *written)
    assert times(read, *written, dates="day-first")[0] == "2026-02-01 23:59"
    assert times(read, *written, dates="month-first")[0] == "2026-01-02 23:59"


def test_a_spreadsheets_day_numbers_are_told_from_seconds(read):
    assert times(read, "46095.9993055556", "46096.0006944444") == ["2026-03-14 23:59", "2026-03-15 00:01"]
    assert times(read, "46095.5", "46140") == ["1970-01-01 12:48", "1970-01-01 12:49"]


def test_the_date_and_the_time_may_have_a_column_each(read):
    transcript = read("a.csv", "Date,Time,From,Message\n14/03/2026,21:30,Ada,hi")
    assert rows(transcript)[0][2] == 1773523800


def test_someone_called_total_may_speak(read):
    assert rows(read("a.csv", "speaker,text\nTotal,Fuel is up.\nAda,Yes."))[0][:2] == ("Total", "Fuel is up.")


def test_a_store_and_its_printed_history_read_alike(tmp_path, read):
    async def chat():
        async with Runtime(ScriptedEngine(["</response> Four."] * 2), store=tmp_path / "rooms.db") as runtime:
            for name in ("hall", "kitchen"):
                room = await runtime.room(name, agents=[Agent("Bo")])
                events = [event async for event in await room.say("sam", "Bo, what is 2+2?")]
            return [json.dumps(event.to_dict()) for event in events]

    printed = read("history.jsonl", "\n".join(anyio.run(chat)))
    stored = read_transcript(tmp_path / "rooms.db", room="kitchen")
    assert stored == printed
    assert [(each.id, each.agent) for each in stored.conversations] == [("kitchen", "Bo")]
    assert [(text, label) for _, text, _, label in rows(stored)] == [
        ("Bo, what is 2+2?", "speak"),
        ("Four.", None),
    ]
    with pytest.raises(InputError, match=r"no room 'attic'\. It has: 'hall', 'kitchen'"):
        read_transcript(tmp_path / "rooms.db", room="attic")


def test_a_store_is_read_as_it_stands_without_what_the_agent_said_unasked(tmp_path, read):
    async def chat():
        engine = ScriptedEngine(["</response> Noted.", "</response> Four."])
        async with Runtime(engine, store=tmp_path / "rooms.db") as runtime:
            room = await runtime.room("kitchen", agents=[Agent("Bo")], group=True)
            for step in (
                lambda: room.say("sam", "Lee, did you feed the cat?"),
                lambda: room.announce("Lunch is ready."),
                lambda: room.say("lee", "Sam, did you see my keys?"),
                lambda: room.say("sam", "Bo, my password is swordfish", id="secret"),
                lambda: room.delete("secret"),
                lambda: room.say("sam", "Lee, do you know 2+2?", id="sum"),
                lambda: room.edit("sum", "Bo, what is 2+2?"),
            ):
                await step()
                await room.settled()
            return [json.dumps(fact.to_dict()) for fact in await runtime.journal.read("kitchen")]

    printed = read("history.jsonl", "\n".join(anyio.run(chat)))
    assert read_transcript(tmp_path / "rooms.db") == printed
    assert [(text, label) for _, text, _, label in rows(printed)] == [
        ("Lee, did you feed the cat?", "silent"),
        ("Sam, did you see my keys?", "silent"),
        ("Bo, what is 2+2?", "speak"),
        ("Four.", None),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.txt", "", "no messages"),
        ("a.csv", "who,what\nsam,hi", "header row"),
        ("a.csv", "speaker,text\nsam,Ada, hello", "line 2: more cells"),
        ("a.csv", 'speaker,text\nsam,"hello\nAda,hi', "line 3: unexpected end"),
        ("a.csv", "speaker,text\n,hello", "line 2: `speaker` is missing"),
        ("a.csv", CSV.replace("silent", "no"), "line 4: `label` is 'no'.*'speak' or 'silent'"),
        ("a.csv", CSV.replace("1.5", "01/02/2024"), "line 3: `at` is '2': other messages have dates"),
        ("a.csv", CSV.replace("1.5", "noon"), "line 2: `at` is 'noon'.*seconds"),
        ("a.csv", "speaker,text,at\nsam,a,31/02/26\nAda,b,28/02/26", "line 2: .*no such date"),
        (
            "a.csv",
            "speaker,text,at\nsam,a,13/01/2026\nAda,b,01/14/2026",
            "line 3: .*day-first.*line 2: .*month-first",
        ),
        ("a.csv", CSV.replace("1.5", "1738315800000"), "line 2: `at` .*milliseconds"),
        ("a.csv", "speaker,text,at\nAda,Yes.,9\nsam,Ada?,5", "newest message first"),
        ("a.json", json.dumps(MESSAGES, indent=1)[:-9], "line 18: this is not valid JSON"),
        ("a.jsonl", json.dumps(MESSAGES[0]) + "\n{", "line 2: JSON Lines"),
        ("a.jsonl", '{"messages": [{"speaker": "sam"}]}', "line 1, message 1: `text` is missing"),
        ("a.txt", "sam: hi\n[12:30] Ada: hello", "line 2: expected `speaker: text`"),
        ("a.txt", "Mon 12:30 sam: hi\nAda: hello", "line 1: expected `speaker: text`"),
        ("a.txt", "2025-01-31 sam: hi\nAda: hello", "line 1: expected `speaker: text`"),
        ("a.txt", "sam: hi\nlee: hello", "'Ada' never speaks.*--name: sam, lee"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)
