import sys

import pytest
import typer
from typer.testing import CliRunner

from chimein.cli import connect
from chimein.errors import InputError, MissingExtraError


def failure(*arguments):
    app = typer.Typer()
    app.command()(connect.irc)
    app.command()(connect.discord)
    return CliRunner().invoke(app, [*arguments, "--config", "never-read.yaml"]).exception


def test_discord_needs_its_token(monkeypatch):
    monkeypatch.delenv("CHIMEIN_DISCORD_TOKEN", raising=False)
    error = failure("discord")
    assert isinstance(error, InputError)
    assert "CHIMEIN_DISCORD_TOKEN" in str(error)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["hall"], "'#name'"), (["--ca-file", "missing.pem"], "missing.pem")]
)
def test_irc_settings_are_checked_before_the_model_loads(arguments, cause):
    error = failure("irc", "localhost", *arguments)
    assert isinstance(error, InputError)
    assert cause in str(error)


@pytest.mark.parametrize(
    ("library", "arguments"), [("irctokens", ["irc", "localhost"]), ("discord", ["discord"])]
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, library, arguments):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"chimein.connectors.{arguments[0]}", raising=False)
    error = failure(*arguments)
    assert isinstance(error, MissingExtraError)
    assert f'".[{arguments[0]}]"' in str(error)
