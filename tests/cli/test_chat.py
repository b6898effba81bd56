import json
import os
import signal
import subprocess
import sys

import pytest

from chimein.cli.display import describe
from chimein.cli.lines import Speakers
from chimein.core.events import Scheduled

LINES = """sam: Lee, did you feed the cat?
lee: Yes, this morning.
sam: Ada, what is the capital of Portugal?
lee: Ada, what is 48213 times 9931?
"""
# With these, the stand-in server is asked only for the replies that a test lists.
MARKERS = ["--config", "markers.yaml"]
CHIMEIN = [sys.executable, "-m", "chimein"]


@pytest.fixture
def chimein(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "markers.yaml").write_text("markers: true")

    def run(*arguments, lines=""):
        data = lines if isinstance(lines, bytes) else lines.encode()
        done = subprocess.run(
            [*CHIMEIN, *arguments], input=data, capture_output=True, timeout=60, check=False
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def stored(output):
    return [event for event in map(json.loads, output.splitlines()) if "seq" in event]


@pytest.mark.parametrize("lines", [LINES, "\ufeff" + LINES.replace("\n", " \r\n\r\n").rstrip()])
def test_a_piped_chat_is_stored_and_shown_again(chimein, model_server, lines):
    model_server.says("</response> Lisbon.")
    model_server.says("</response> Let me check. </delegation> 48213 times 9931")
    model_server.says("</response> It is 478803303.")
    code, output, log = chimein(
        "chat", "--url", model_server.url, *MARKERS, "--json", "--verbose", lines=lines
    )
    events = stored(output)
    assert code == 0
    assert [event["type"] for event in events if event["type"] != "message"] == [
        *["silence", "silence", "response"],
        *["delegate", "result", "response"],
    ]
    assert [f"{e['speaker']}: {e['text']}" for e in events if e["type"] == "message"] == LINES.splitlines()
    assert events[-1]["text"] == "It is 478803303."
    assert "Portugal" not in log
    assert stored(chimein("history", "--json")[1]) == events
    assert "Ada: Lisbon.\n" in chimein("history")[1]
    assert "expect: {type: response, agent: Ada" in chimein("history", "--scenario")[1]


def test_bad_lines_and_failed_turns_are_reported_and_the_rest_goes_on(chimein, model_server):
    model_server.replies.append(404)
    model_server.says("</response> Here \x1b[2J.")
    code, output, log = chimein(
        "chat", "--url", model_server.url, *MARKERS, lines=b"caf\xe9\nsam: Ada, hi\nAda, hello?\n"
    )
    assert (code, log.splitlines()[0]) == (1, "Line 1 was skipped. It is not UTF-8 text.")
    assert "status=404" in log
    assert output.count("HTTP 404") == 1
    assert output.endswith("sam: Ada, hello?\nAda: Here \ufffd[2J.\n")


def test_a_room_that_stops_ends_the_chat_with_one_line(chimein, model_server, tmp_path):
    (tmp_path / "broken.py").write_text(
        "from chimein.core.core import Core\nfrom chimein.core.policy import blend\ndel Core.advance"
    )
    (config := tmp_path / "bot.yaml").write_text("decide: broken:blend")
    code, _, log = chimein("chat", "--url", model_server.url, "--config", config, lines="sam: Lee, hi")
    assert (code, log.splitlines()[-1].startswith("Error: The room 'lobby' stopped.")) == (1, True)


def test_options_override_the_config_file(chimein, model_server, tmp_path):
    (config := tmp_path / "bot.yaml").write_text(f"url: {model_server.url}\ndecide: model")
    arguments = ["--config", config, "--decide", "cues", "--name", "Bo"]
    code, output, _ = chimein("chat", *arguments, lines="sam: Lee, did you feed the cat?")
    assert (code, model_server.requests) == (0, [])
    assert output.endswith("Bo stays quiet: addressed to someone else\n")


def test_what_stops_a_command_is_one_line(chimein, tmp_path):
    (tmp_path / "notes.txt").write_text("notes " * 200)
    for arguments, cause in [
        (["chat", "--store", tmp_path / "notes.txt"], "not a chimein store"),
        (["chat", "--talkativeness", "7"], "from 0 to 1"),
        (["history", "--store", tmp_path / "none.db"], "no store at"),
    ]:
        code, output, log = chimein(*arguments)
        assert (code > 0, output, log.count("\n"), cause in log) == (True, "", 1, True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT to send.")
def test_ctrl_c_is_clean_and_loses_nothing(chimein, model_server):
    model_server.replies.append("hang")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*CHIMEIN, "chat", "--url", model_server.url, *MARKERS], text=True, **pipes
    ) as chat:
        print("sam: Ada, hello?", file=chat.stdin, flush=True)
        chat.stdout.readline()
        chat.send_signal(signal.SIGINT)
        assert (chat.wait(30), chat.stderr.read().strip()) == (130, "")
    assert chimein("history")[1] == "sam: Ada, hello?\n"


@pytest.mark.parametrize("module", ["typer", "anyio"])
def test_ctrl_c_during_an_import_is_clean(chimein, tmp_path, monkeypatch, module):
    (tmp_path / f"{module}.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert chimein("history") == (130, "", "")


@pytest.mark.parametrize(
    ("line", "speaker", "text"),
    [
        ("sam:hello", "sam", "hello"),
        ("Mary Ann : at 12:30", "Mary Ann", "at 12:30"),
        ("小明：你好", "小明", "你好"),
        ("see you at 12:30", "user", "see you at 12:30"),
        ("https://example.com", "user", "https://example.com"),
        ("ada: are you there?", "user", "ada: are you there?"),
        ("hey @ada: hello", "user", "hey @ada: hello"),
        ("Nada: hello", "Nada", "hello"),
        ("One more thing: milk", "user", "One more thing: milk"),
        ("we need to buy: milk", "user", "we need to buy: milk"),
        ("todo: milk", "user", "todo: milk"),
        ("Ada, note this: milk", "user", "Ada, note this: milk"),
    ],
)
def test_who_speaks_a_line(line, speaker, text):
    assert Speakers(["Ada"]).split(line) == (speaker, text)


def test_the_prompt_is_shown_on_request(chimein, model_server):
    model_server.says("</response> Hello.")
    _, shown, _ = chimein("chat", "--url", model_server.url, *MARKERS, "--show-prompts", lines="sam: Ada, hi")
    assert "Ada's prompt:\n  [system]\n  You are Ada" in shown
    assert "sam: Ada, hi\nAda: Hello." in shown


def test_a_schedule_is_shown_with_its_time_zone():
    event = Scheduled(room="team", at=0, id="s1", agent="Ada", text="Standup", due=0, timezone="Asia/Tokyo")
    assert "s1 is set for Thu 01 Jan 09:00:00 JST: Standup" in describe(event)
