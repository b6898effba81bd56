import pytest
import typer
from typer.testing import CliRunner

from chimein import ScriptedEngine
from chimein.cli.voice import voice
from chimein.errors import InputError

soundfile = pytest.importorskip("soundfile", reason='needs the "voice" extra')


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--output out.wav", "needs --input"),
        ("--input in.wav --output in.wav", "this command reads it"),
        ("--input in.wav --output .", "is a folder"),
        ("--input in.wav --speakers Sam,Lee", "1 channel"),
    ],
)
def test_bad_input_is_reported_before_any_model_loads(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", [0.0] * 100, 16000)
    app = typer.Typer()
    app.command()(voice)
    error = CliRunner().invoke(app, [*arguments.split(), "--voice", "never-opened"]).exception
    assert isinstance(error, InputError)
    assert cause in str(error)


@pytest.mark.parametrize(("speakers", "group"), [("Sam", False), ("Sam,Lee", True)])
def test_a_speaker_on_each_channel_makes_a_group_before_the_second_has_spoken(
    tmp_path, monkeypatch, speakers, group
):
    async def open_engine(*arguments, **options):
        return ScriptedEngine(["</response> Yes."])

    async def converse(room, device, parts, people):
        async for _ in await room.say("Sam", "has the plumber called back yet?"):
            pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("chimein.engines.open_engine", open_engine)
    monkeypatch.setattr("chimein.voice.loop.converse", converse)
    for model in ("Whisper", "open_voice"):
        monkeypatch.setattr(f"chimein.voice.parts.{model}", lambda *arguments, **options: None)
    soundfile.write("in.wav", [[0.0, 0.0]] * 100, 16000)
    app = typer.Typer()
    app.command()(voice)
    result = CliRunner().invoke(app, ["--input", "in.wav", "--speakers", speakers, "--store", "rooms.db"])
    assert result.exit_code == 0, result.exception
    assert ("Ada: Yes." in result.stdout) != group
