import json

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
        ("a.csv", CSV.replace("1.5", "01/02/2024"), "line 2: `at` is '01/02/2024'.*seconds"),
        ("a.csv", CSV.replace("1.5", "1738315800000"), "line 2: `at` .*milliseconds"),
        ("a.csv", "speaker,text,at\nAda,Yes.,9\nsam,Ada?,5", "newest message first"),
        ("a.json", json.dumps(MESSAGES, indent=1), "line 1: JSON Lines"),
        ("a.jsonl", '{"messages": [{"speaker": "sam"}]}', "line 1: `messages.0.text` is missing"),
        ("a.txt", "sam: hi\n[12:30] Ada: hello", "line 2: expected `speaker: text`"),
        ("a.txt", "Mon 12:30 sam: hi\nAda: hello", "line 1: expected `speaker: text`"),
        ("a.txt", "2025-01-31 sam: hi\nAda: hello", "line 1: expected `speaker: text`"),
        ("a.txt", "sam: hi\nlee: hello", "'Ada' never speaks.*--name: sam, lee"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)
