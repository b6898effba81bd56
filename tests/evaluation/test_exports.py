"""The files in exports/ hold one chat, as each program saves it."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.core.settings import Settings
from chimein.errors import InputError
from chimein.evaluation.replay import replay
from chimein.evaluation.transcripts import read_transcript

EXPORTS = Path(__file__).with_name("exports")
WITH_REPLIES = ["telegram/result.json", "telegram", "discord.json", "slack"]
WITH_MENTIONS = [*WITH_REPLIES, "whatsapp-android.txt", "whatsapp-iphone.txt"]
ALL = [*WITH_MENTIONS, "irssi.log", "party.weechatlog", "znc", "zoom.vtt", "teams.vtt"]


def chat(path, **options):
    [conversation] = read_transcript(EXPORTS / path, **options).conversations
    return conversation


def decisions(path):
    async def decide():
        return [(each.index, each.speak) async for each in replay(chat(path), Settings(decide="cues"))]

    return anyio.run(decide)


@pytest.fixture
def messages(tmp_path):
    def messages(name, content, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return chat(tmp_path / name, **options).messages

    return messages


def said(messages):
    return [(message.speaker, message.text) for message in messages]


@pytest.mark.parametrize("export", ALL)
def test_an_export_gives_the_decisions_of_its_plain_text(export):
    assert decisions(export) == decisions("plain.txt")
    assert {speak for _, speak in decisions(export)} == {True, False}


@pytest.mark.parametrize("export", ALL)
def test_an_export_holds_what_people_said_and_when(export):
    def lines(path):
        found = chat(path).messages
        return [
            (each.speaker, each.text.replace("\n", " "), each.at - found[0].at, each.label) for each in found
        ]

    assert lines(export) == lines("table.csv")


@pytest.mark.parametrize("export", WITH_MENTIONS)
def test_mentions_and_replies_are_kept(export):
    found = chat(export).messages
    assert {at: each.mentions for at, each in enumerate(found) if each.mentions} == {2: ("Ada",)}
    replies = {at: each.reply_to for at, each in enumerate(found) if each.reply_to}
    assert replies == ({1: "Sam", 5: "Lee"} if export in WITH_REPLIES else {})


def test_a_zip_reads_as_its_folder_does(tmp_path):
    assert chat(shutil.make_archive(tmp_path / "slack", "zip", EXPORTS / "slack")) == chat("slack")
    (folder := tmp_path / "WhatsApp Chat").mkdir()
    shutil.copy(EXPORTS / "whatsapp-iphone.txt", folder / "_chat.txt")
    (folder / "00000005-notes.txt").write_bytes(b"\xff an attachment")
    zipped = shutil.make_archive(tmp_path / "chat", "zip", tmp_path, folder.name)
    assert chat(zipped).messages == chat("whatsapp-iphone.txt").messages


@pytest.mark.parametrize(
    "stamp",
    [
        *("14.03.26, 21:30 -", "3/14/26, 9:30\u202fpm -", "14/3/2026 9:30 p.\xa0m. -", "14-03-2026 21:30 -"),
        *("14/03/2026 à 21:30 -", "2026-03-14 21:30 -", "2026. 3. 14. 오후 9:30 -", "2026/3/14 晚上9:30 -"),
        *("[14.3.2026 klo 21.30.00]", "[14/03/2026, 21:30:00]", "[2026-03-14, 9:30:00 PM]"),
        *("14 Mar 2026, 21:30 -", "١٤\u200f/٣\u200f/٢٠٢٦، ٩:٣٠ م -"),
    ],
)
def test_whatsapp_in_each_region(messages, stamp):
    [message] = messages("chat.txt", f"{stamp} Ada: at 5 - or 6: you say")
    assert (message.text, message.at) == (
        "at 5 - or 6: you say",
        datetime(2026, 3, 14, 21, 30, tzinfo=UTC).timestamp(),
    )


def test_whatsapp_keeps_pasted_lines_captions_and_odd_names(messages):
    pasted = "He wrote:\n\n[13/03/2026, 08:00:00] Kim: no"
    content = (
        f'14/03/2026, 09:00 - Bo "B" Li: {pasted}\n'
        "14/03/2026, 09:01 - \u202a+44 7700 900123\u202c: IMG-1.jpg (file attached)\nThe hall\n"
        "14/03/2026, 09:02 - Ada: <3"
    )
    assert said(messages("chat.txt", content)) == [
        ('Bo "B" Li', pasted),
        ("+44 7700 900123", "The hall"),
        ("Ada", "<3"),
    ]


def test_a_telegram_account_has_a_conversation_for_each_chat(tmp_path):
    party = json.loads((EXPORTS / "telegram/result.json").read_text("utf-8"))
    party["messages"][2]["from"] = "Sam"  # Another account of that name.
    chats = [party, {**party, "id": 4002}, {"type": "saved_messages", "id": 1, "messages": []}]
    (path := tmp_path / "result.json").write_text(json.dumps({"chats": {"about": "", "list": chats}}))
    first, second = read_transcript(path).conversations
    assert (first.id, second.id) == ("Party", "Party (2)")
    assert [each.speaker for each in first.messages[:3]] == ["Sam", "Sam (2)", "Sam"]


def test_discord_mentions_that_were_left_raw_get_names(messages):
    export = (EXPORTS / "discord.json").read_text("utf-8").replace("@Ada", "<@!33>")
    assert messages("raw.json", export) == chat("discord.json").messages


def test_one_day_of_slack_with_markup_a_bot_and_a_thread(messages):
    sam = {"type": "message", "user": "U1", "user_profile": {"real_name": "Sam"}, "thread_ts": "1.0"}
    bot = {"type": "message", "subtype": "bot_message", "username": "Ada", "thread_ts": "1.0"}
    text = "<!here> <https://example.com|this> or <https://example.org> in <#C1|ops>? &lt;@U1&gt; &amp;lt;"
    day = [
        {**sam, "ts": "1.0", "text": text},
        {**sam, "ts": "3.0", "text": "ok"},
        {**bot, "ts": "2.0", "text": "no"},
    ]
    assert [(m.speaker, m.text, m.reply_to, m.mentions) for m in messages("2026-03-14.json", day)] == [
        ("Sam", "@here this or https://example.org in #ops? <@U1> &lt;", None, ()),
        ("Ada", "no", "Sam", ()),
        ("Sam", "ok", "Ada", ()),
    ]


@pytest.mark.parametrize(
    "log",
    [
        "23:59 < [sam]> \x02Ada\x02: \x0304,01hi\n00:01  * Ada waves",
        "[2026-03-14 23:59:00] <[sam]> Ada: hi\n[2026-03-15 00:01:00] * Ada waves",
        "2026-03-14T23:59:00.000000Z\t@[sam]\tAda: hi\n2026-03-15T00:01:00.000000Z\t *\tAda waves",
    ],
)
def test_irc_colours_actions_and_midnight(messages, log):
    first, second = found = messages("a.log", log)
    assert (said(found), second.at - first.at) == ([("[sam]", "Ada: hi"), ("Ada", "*waves*")], 120)


def test_captions_join_only_within_a_sentence(messages):
    cues = ["Li, Bo: I think", "that 2 < 3.", "Li, Bo: Right?", "Ada: Yes"]
    vtt = "WEBVTT\n" + "".join(
        f"\n00:0{n}.000 --> 00:0{n}.900 align:start\n{cue}\n" for n, cue in enumerate(cues)
    )
    assert said(messages("a.vtt", vtt)) == [
        ("Li, Bo", "I think that 2 < 3."),
        ("Li, Bo", "Right?"),
        ("Ada", "Yes"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nHello there.", "does not say who speaks"),
        ("a.vtt", "WEBVTT\n\n1\n1 --> 2\nAda: Hello.", "line 4: expected `00:01:02.500"),
        ("a.log", "09:30 <Ada> hi\nand more", "line 2: each line of an IRC log"),
        ("a.txt", "14/03/2026, 09:00 - Sam created group", "holds no messages"),
        ("a.txt", "14/03/2026, 25:00 - Ada: hi", "line 1: `at` is"),
        (
            "a.json",
            {"guild": {}, "channel": {"name": "a"}, "messages": [{"id": "1"}]},
            "message 1: `timestamp`",
        ),
        ("a.zip", "PK\3\4 cut short", "Cannot unzip"),
    ],
)
def test_a_bad_export_gets_a_message_that_names_the_cause(messages, name, content, cause):
    with pytest.raises(InputError, match=cause):
        messages(name, content)


def test_a_folder_without_an_export_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("Buy onions.")
    with pytest.raises(InputError, match="holds no export"):
        read_transcript(tmp_path)


@given(st.data(), st.sampled_from([each for each in ALL if (EXPORTS / each).is_file()]))
def test_a_damaged_export_is_read_or_gets_our_own_error(tmp_path_factory, data, export):
    text = (EXPORTS / export).read_text("utf-8")
    start = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text('019:/-<>"\n\t \u200e', max_size=4))
    path = tmp_path_factory.getbasetemp() / Path(export).name
    path.write_text(text[:start] + damage + text[start + data.draw(st.integers(0, 30)) :], encoding="utf-8")
    try:
        outcome = read_transcript(path).conversations
    except InputError as error:
        outcome = path.name in str(error)
    assert outcome
