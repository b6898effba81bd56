"""The parts of IRC that need no server, including those that ngIRCd lacks: SASL and tags."""

from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from irctokens import build, tokenise

from chimein.connectors import Bot, ConnectorError
from chimein.connectors.irc import IrcSettings
from chimein.connectors.irc.login import Login
from chimein.connectors.irc.roster import Roster
from chimein.connectors.irc.speech import LineReader, chat_lines
from chimein.connectors.text import INVISIBLE
from chimein.errors import InputError


def settings(**fields):
    return IrcSettings(**{"host": "localhost", "nick": "Ada", "channels": ["#Hall"], **fields})


def roster_after(*lines):
    roster = Roster()
    for line in (":s 001 Ada :Hi", ":Ada!a@h JOIN #Hall", ":s 353 Ada = #Hall :Ada @Sam +lee kim jo", *lines):
        roster.update(tokenise(line))
    return roster


def read(*lines, **fields):
    listener, roster = LineReader(settings(**fields)), roster_after()
    return [listener.read(tokenise(line), roster) for line in lines][-1]


def answers(login, line):
    return [answer.format() for answer in login.answer(tokenise(line))]


@given(st.lists(st.text() | st.sampled_from(["\r\nQUIT", "\0", "\1", "\n!op", "語" * 200, "é " * 300])))
def test_any_text_becomes_harmless_lines_that_fit(parts):
    text = "".join(parts)
    lines = list(chat_lines(text, "#hall", Roster()))
    for line in lines:
        relayed = f":{'n' * 32}!{'u' * 11}@{'h' * 63} {build('PRIVMSG', ['#hall', line]).format()}\r\n"
        assert len(relayed.encode()) <= 512
        assert line.strip()
        assert not set(line) & set("\r\n\0\1")
        assert line[0] not in "!./$@"
    assert list(filter(str.isalnum, "".join(lines))) == list(filter(str.isalnum, text))


def test_a_short_list_keeps_its_lines_and_a_long_one_is_joined():
    assert list(chat_lines("Buy:\n\n- eggs\n- milk", "#hall", Roster())) == ["Buy:", "- eggs", "- milk"]
    assert list(chat_lines("a\nb\nc\nd\ne", "#hall", Roster())) == ["a b c d e"]


def test_only_three_people_are_highlighted():
    [line] = chat_lines("sam, LEE, kim, jo, [jo] and sam", "#HALL", roster_after())
    assert line.replace(INVISIBLE, "_") == "sam, LEE, kim, j_o, [j_o] and sam"


def test_the_roster_follows_people():
    roster = roster_after(
        ":Sam!u@h NICK Sam[away]", ":lee!u@h QUIT :bye", ":kim!u@h PART #hall", ":Ada!a@h NICK Ada_"
    )
    assert roster.members == {"#hall": {"ada_", "sam{away}", "jo"}}
    assert roster.is_us("ADA_")


def test_tags_give_the_id_the_reply_and_the_bot_mark():
    heard = read("@msgid=1 :Ada!a@h PRIVMSG #hall :Noon.", "@msgid=2;+reply=1;bot :Sam!u@h PRIVMSG #HALL :ta")
    assert (heard.id, heard.reply_to, heard.bot) == ("2", Bot.ITSELF, True)
    assert heard.channel.room == "irc:localhost/#hall"


@pytest.mark.parametrize(
    ("text", "words", "mentions"),
    [
        ("ADA: hi", "ADA: hi", (Bot.ITSELF,)),
        ("lee, hi", "lee, hi", ("lee",)),
        ("note: hi", "note: hi", ()),
        ("\x02bold\x02 \x0304,01red\x03", "bold red", ()),
        ("\x1dAda\x1d: un\x1ebeliev\x1eable", "Ada: unbelievable", (Bot.ITSELF,)),
        ("\x01ACTION waves\x01", "*waves*", ()),
        ("\x01VERSION\x01", "", ()),
    ],
)
def test_reading_a_line(text, words, mentions):
    heard = read(f":Sam!u@h PRIVMSG #hall :{text}")
    assert (heard.text, heard.mentions) == (words, mentions)


@pytest.mark.parametrize(
    "line", [":ada!a@h PRIVMSG #hall :mine", ":Sam!u@h NOTICE #hall :hi", ":Sam!u@h PRIVMSG Ada :psst"]
)
def test_own_lines_notices_and_unwanted_private_messages_are_ignored(line):
    assert read(line, private=False) is None


def is_context(*lines):
    listener, roster = LineReader(settings()), roster_after()
    for line in map(tokenise, lines):
        roster.update(line)
    return listener.read(line, roster).context


JOINED = "@time=2020-01-01T12:00:00.000Z :Ada!a@h JOIN #Hall"
WELCOME = "@time=2020-01-01T12:00:00.000Z :s 001 Ada :Hi"


@pytest.mark.parametrize(
    ("before", "tags", "replayed"),
    [
        ([":s BATCH +a chathistory #hall"], "@batch=a ", True),
        ([":s BATCH +a znc.in/playback #hall"], "@batch=a ", True),
        ([":s BATCH +a chathistory #hall", "@batch=a :s BATCH +b draft/multiline #hall"], "@batch=b ", True),
        ([":s BATCH +a chathistory #hall"], "", False),
        ([":s BATCH +a chathistory #hall", ":s BATCH -a", ":s BATCH +a netjoin x y"], "@batch=a ", False),
        ([], "@time=2020-01-01T11:00:00.000Z ", True),
        ([], "@time=soon ", False),
        # This server's clock is years behind ours.
        ([WELCOME, JOINED], "@time=2020-01-01T11:59:59.000Z ", True),
        ([WELCOME, JOINED], "@time=2020-01-01T12:00:00.000Z ", False),
        ([WELCOME, JOINED.replace("T12", "T13")], "@time=2020-01-01T12:30:00.000Z ", True),
    ],
)
def test_replayed_history_is_only_context(before, tags, replayed):
    assert is_context(*before, f"{tags}:Sam!u@h PRIVMSG #hall :Ada, hello?") is replayed


def test_the_bot_asks_for_what_marks_history():
    asked = answers(Login(settings()), ":s CAP * LS :batch other server-time account-tag")
    assert asked == ["CAP REQ :account-tag server-time batch"]


def test_a_line_without_an_id_has_the_same_one_when_it_is_replayed():
    line = "@time=2020-01-01T12:00:00.{} :Sam!u@h PRIVMSG #hall :{}"
    assert read(line.format("123Z", "hi")).id == read(line.format("000Z;batch=a", "hi")).id
    assert read(line.format("123Z", "hi")).id != read(line.format("123Z", "ho")).id


def test_an_account_outlasts_a_change_of_nick():
    users = [
        read(f"{source}!u@h PRIVMSG #hall :hi").user
        for source in ("@account=Sam :S", "@account=sam :T", ":S")
    ]
    assert users == ["irc:sam", "irc:sam", None]


def test_a_private_room_does_not_pass_to_the_next_holder_of_a_nick():
    first, second = read(":Sam!u@home PRIVMSG ada :hi"), read(":Sam!u@elsewhere PRIVMSG ada :hi")
    assert first.channel.room != second.channel.room


@pytest.mark.parametrize("password", ["pw", "p" * 295, "p" * 500])
def test_sasl(password):
    login = Login(settings(sasl_password=password))
    assert answers(login, ":s CAP * LS * :message-tags") == []
    assert answers(login, ":s CAP * LS :sasl=PLAIN other") == ["CAP REQ :message-tags sasl"]
    assert answers(login, ":s CAP * ACK :message-tags sasl") == ["AUTHENTICATE PLAIN"]
    chunks = [line.split()[1] for line in answers(login, "AUTHENTICATE +")]
    assert all(len(chunk) == 400 for chunk in chunks[:-1])
    assert len(chunks[-1]) < 400
    assert b64decode("".join(chunks[:-1] if chunks[-1] == "+" else chunks)) == f"\0Ada\0{password}".encode()
    assert answers(login, ":s 903 Ada :Done") == ["CAP END"]
    assert answers(login, ":s 001 Ada :Hi") == []


@pytest.mark.parametrize("line", [":s 904 Ada :No", ":s CAP * NAK :sasl", ":s CAP * LS :x", ":s 001 Ada :Hi"])
def test_the_bot_never_goes_on_without_the_sasl_it_was_given(line):
    with pytest.raises(ConnectorError, match="SASL"):
        answers(Login(settings(sasl_password="pw")), line)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"host": "localhost:6697"}, "no port"),
        ({"nick": "Ada Lovelace"}, "cannot be a nick"),
        ({"channels": ["hall"]}, "'#name'"),
        ({"channels": ["#a\r\nQUIT"]}, "'#name'"),
        ({"channels": "#hall"}, "are lists"),
        ({"bots": "relay"}, "are lists"),
        ({"line_interval": float("inf")}, "line interval"),
        ({"password": "hunter2\r\nQUIT"}, "control character"),
        ({"keys": {"#den": "hunter2"}}, "not listed"),
        ({"account": "ada"}, "needs a SASL password"),
        ({"host": "irc.invalid", "tls": False, "password": "hunter2"}, "without TLS"),
    ],
)
def test_bad_settings_name_the_cause_and_no_secret(fields, cause):
    with pytest.raises(InputError, match=cause) as raised:
        settings(**fields)
    assert "hunter2" not in str(raised.value)
