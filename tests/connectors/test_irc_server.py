"""The IRC connector against ngIRCd on loopback."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest
import trustme
from anyio.streams.buffered import BufferedByteReceiveStream
from connector_tools import PATIENCE, running, stored, until
from irctokens import tokenise

from chimein import Agent
from chimein.connectors import ConnectorError
from chimein.connectors.irc import Irc, IrcSettings, connection
from chimein.connectors.text import INVISIBLE

NGIRCD = shutil.which("ngircd", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
HALL = "irc:127.0.0.1/#hall"
CONFIG = """
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
Password = hunter2
MotdPhrase = hello
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir =
[SSL]
CertFile = {folder}/server.pem
KeyFile = {folder}/server.pem
DHFile = {folder}/dh.pem
Ports = {tls_port}
[Channel]
Name = #locked
Modes = +k sesame
"""

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(NGIRCD is None, reason="needs the ngircd server (apt-get install ngircd)"),
]


class Server:
    def __init__(self, folder, port, tls_port):
        self.port, self.tls_port, self.ca_file = port, tls_port, folder / "ca.pem"
        self._config = folder / "ngircd.conf"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        # Without a file of parameters, ngIRCd spends seconds making its own.
        make = ["openssl", "genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt", "group:ffdhe2048"]
        subprocess.run([*make, "-out", folder / "dh.pem"], check=True)
        self._config.write_text(CONFIG.format(folder=folder, port=port, tls_port=tls_port))

    async def start(self):
        self.process = await anyio.open_process([NGIRCD, "-n", "-f", self._config], stdout=subprocess.DEVNULL)
        await until(self._is_listening)

    async def kill(self):
        self.process.kill()
        await self.process.aclose()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def bot(self, **fields):
        defaults = {"host": "127.0.0.1", "nick": "Ada", "channels": ["#HALL"], "port": self.tls_port}
        defaults |= {"ca_file": self.ca_file, "password": "hunter2", "line_interval": 0.0}
        return Irc(IrcSettings(**defaults | fields))

    @asynccontextmanager
    async def person(self, nick, channel="#Hall"):
        async with await anyio.connect_tcp("127.0.0.1", self.port) as stream:
            person = Person(stream)
            await person.write("PASS hunter2", f"NICK {nick}", "USER u 0 * :u", f"JOIN {channel}")
            await person.next("366")
            yield person


class Person:
    def __init__(self, stream):
        self._stream, self._reader = stream, BufferedByteReceiveStream(stream)

    async def write(self, *lines):
        await self._stream.send("".join(f"{line}\r\n" for line in lines).encode())

    async def next(self, command):
        with anyio.fail_after(PATIENCE):
            while True:
                if (line := tokenise(await self._reader.receive_until(b"\r\n", 512))).command == command:
                    return line

    async def hears(self):
        return (await self.next("PRIVMSG")).params[1]


@pytest.fixture
async def server(tmp_path, free_tcp_port_factory):
    server = Server(tmp_path, free_tcp_port_factory(), free_tcp_port_factory())
    await server.start()
    yield server
    await server.kill()


async def test_a_channel_and_a_private_chat_over_tls(server):
    outputs = ["</response> Noon.", "</response> Just us."]
    async with server.person("sam") as sam, running(server.bot(bots=["SAM"]), outputs) as runtime:
        await sam.next("JOIN")
        await sam.write("PRIVMSG #hAll :ada: what time is it?")
        assert await sam.hears() == "Noon."
        await sam.write("PRIVMSG ADA :who can read this?")
        assert (await sam.next("PRIVMSG")).params == ["sam", "Just us."]
        [message] = await stored(runtime, HALL, 1)
        assert (message.speaker, message.mentions, message.bot) == ("sam", ("Ada",), True)
        assert await runtime.journal.rooms() == [HALL, "irc:127.0.0.1/sam!~u@127.0.0.1"]


async def test_an_answer_finished_while_the_server_is_down_arrives_after_its_restart(server):
    server_is_down = anyio.Event()

    async def weather(question: str) -> str:
        """Forecasts."""
        await server_is_down.wait()
        return "Rain."

    bot, agents = server.bot(), [Agent("Ada", delegates=[weather])]
    outputs = ["</response> Checking. </delegation> Rain?", "</response> Rain.", "</response> Still here."]
    async with server.person("sam") as sam, running(bot, outputs, agents=agents) as runtime:
        await sam.next("JOIN")
        await sam.write("PRIVMSG #hall :Ada, will it rain?")
        assert await sam.hears() == "Checking."
        await server.kill()
        server_is_down.set()
        await stored(runtime, HALL, 1, "response")
        async with held_back(bot) as release:
            await server.start()
            async with server.person("lee") as lee:
                release()
                while (heard := await lee.hears()) == "Checking.":  # Its receipt may have been lost.
                    pass
                assert heard == "Rain."
                await lee.write("PRIVMSG #hall :Ada, are you back?")
                assert await lee.hears() == "Still here."


@asynccontextmanager
async def held_back(bot):
    """Keeps the bot from reconnecting until someone is there to hear it."""
    dial, released = bot._dial, anyio.Event()

    async def dial_later():
        await released.wait()
        return await dial()

    bot._dial = dial_later
    await anyio.lowlevel.checkpoint()
    yield released.set


async def test_a_line_written_to_a_server_that_hangs_is_sent_again(server, monkeypatch, caplog):
    monkeypatch.setattr(connection, "UPKEEP_SECONDS", 0.05)
    bot = server.bot()
    async with server.person("sam") as sam, running(bot), anyio.create_task_group() as tasks:
        await sam.next("JOIN")
        await bot.send("#hall", "First.")
        async with held_back(bot) as release:
            server.process.send_signal(signal.SIGSTOP)
            with monkeypatch.context() as patch:
                patch.setattr(connection, "ANSWER_SECONDS", 0.2)
                tasks.start_soon(bot.send, "#hall", "Second.")
                await until(lambda: "did not answer" in caplog.text)
            await server.kill()
            await server.start()
            async with server.person("lee") as lee:
                release()
                assert await lee.hears() == "Second."


async def test_a_taken_nick_is_replaced_and_later_taken_back(server, monkeypatch):
    monkeypatch.setattr(connection, "UPKEEP_SECONDS", 0.3)
    async with server.person("ninechars") as sam, running(server.bot(nick="ninechars"), ["</response> Yes."]):
        assert (await sam.next("JOIN")).hostmask.nickname == "ninechar2"
        await sam.write("PRIVMSG #hall :ninechar2: is that you?")
        assert await sam.hears() == "Yes."
        await sam.write("NICK sam")
        assert [(await sam.next("NICK")).params[0] for _ in range(2)] == ["sam", "ninechars"]


async def test_hostile_and_long_output_arrives_whole_as_text(server):
    output = "</response> Hi\r\nQUIT :bye\n!kick sam\n\x01DCC\0 SEND\x01 " + "語" * 300
    async with server.person("sam") as sam, running(server.bot(), [output]):
        await sam.next("JOIN")
        await sam.write("PRIVMSG #hall :Ada, say it")
        assert [await sam.hears() for _ in range(3)] == ["Hi", "QUIT :bye", f"{INVISIBLE}!kick sam"]
        assert "".join([await sam.hears() for _ in range(3)]) == "DCC SEND " + "語" * 300


async def test_lines_slow_down_after_a_burst(server, monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    bot = server.bot(channels=[], line_interval=2.0)
    async with server.person("sam") as sam, running(bot):
        await bot.send("sam", "one")
        stopped_clock = anyio.current_time() + 1000
        with monkeypatch.context() as patch:
            patch.setattr(anyio, "current_time", lambda: stopped_clock)
            patch.setattr(anyio, "sleep", note)
            for _ in range(6):
                await bot.send("sam", "more")
        assert [await sam.hears() for _ in range(7)] == ["one"] + ["more"] * 6
    assert waits == pytest.approx([0, 0, 0, 0, 2, 4], abs=1e-6)


async def test_it_speaks_first_in_a_channel_and_only_to_the_person_whose_private_room_it_is(server, caplog):
    async with server.person("sam") as sam, running(server.bot()) as runtime:
        await (await runtime.room(HALL)).announce("Stand-up.")
        assert (await sam.next("PRIVMSG")).params[1] == "Stand-up."
        await (await runtime.room("irc:127.0.0.1/sam!~u@elsewhere")).announce("For another Sam.")
        await until(lambda: "irc_refused_reply" in caplog.text)
        await (await runtime.room("irc:127.0.0.1/sam!~u@127.0.0.1")).announce("For you.")
        assert (await sam.next("PRIVMSG")).params == ["sam", "For you."]


async def test_a_kicked_bot_stays_out(server, monkeypatch, caplog):
    monkeypatch.setattr(connection, "UPKEEP_SECONDS", 0.01)
    async with server.person("sam") as sam, running(server.bot(channels=["#hall", "#locked"])):
        await sam.next("JOIN")
        await sam.write("KICK #hall Ada")
        await until(lambda: "irc_kicked" in caplog.text)
        caplog.clear()
        await until(lambda: caplog.text.count("irc_refused") >= 3)  # It does keep trying the locked channel.
        await sam.write("NAMES #hall")
        assert (await sam.next("353")).params[-1] == "@sam"


async def test_a_channel_with_a_key_and_no_tls(server):
    bot = server.bot(
        channels=["#locked"], keys={"#locked": "sesame"}, port=server.port, tls=False, ca_file=None
    )
    async with server.person("sam", "#locked sesame") as sam, running(bot):
        assert (await sam.next("JOIN")).hostmask.nickname == "Ada"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ca_file": None}, "certificate is not trusted"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"password": "wrong"}, "password"),
        ({"sasl_password": "pw"}, "does not offer SASL"),
        ({"nick": "muchtoolongforngircd"}, "refused the nick"),
    ],
)
async def test_a_refusal_at_the_start_names_its_cause(server, fields, cause):
    with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match=cause):
        await server.bot(**fields).listen(print)


async def test_a_closed_port_is_named(server, free_tcp_port):
    with pytest.raises(ConnectorError, match=f"port {free_tcp_port}: nothing is listening"):
        await server.bot(port=free_tcp_port).listen(print)
