import pytest
import typer
from typer.testing import CliRunner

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
