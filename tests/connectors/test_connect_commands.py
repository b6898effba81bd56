import sys

import pytest
import typer
from typer.testing import CliRunner

from chimein.cli import connect
from chimein.errors import InputError, MissingExtraError


def failure(*arguments):
    app = typer.Typer()
    for command in (connect.irc, connect.discord, connect.slack, connect.telegram):
        app.command()(command)
    return CliRunner().invoke(app, [*arguments, "--config", "never-read.yaml"]).exception


@pytest.fixture(autouse=True)
def tokens(monkeypatch):
    monkeypatch.setenv("CHIMEIN_SLACK_BOT_TOKEN", "xoxb-hunter2")
    monkeypatch.setenv("CHIMEIN_SLACK_APP_TOKEN", "xapp-hunter2")
    monkeypatch.setenv("CHIMEIN_TELEGRAM_TOKEN", "1:hunter2")


@pytest.mark.parametrize("name", ["DISCORD", "SLACK_BOT", "SLACK_APP", "TELEGRAM"])
def test_a_missing_token_is_named(monkeypatch, name):
    monkeypatch.delenv(f"CHIMEIN_{name}_TOKEN", raising=False)
    error = failure(name.partition("_")[0].lower())
    assert isinstance(error, InputError)
    assert f"CHIMEIN_{name}_TOKEN" in str(error)


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["slack"], {"CHIMEIN_SLACK_BOT_TOKEN": "xapp-hunter2"}, "bot token starts with xoxb-"),
        (["slack"], {"CHIMEIN_SLACK_APP_TOKEN": "xapp-hunter2\nx"}, "app token starts with xapp-"),
        (["slack", "--channel", "#general"], {}, "channel ids"),
        (["slack", "--api-url", "http://slack.invalid/api"], {}, "https://"),
        (["telegram", "--api-url", "localhost:8081"], {}, "https://"),
        (["telegram"], {"CHIMEIN_TELEGRAM_TOKEN": "hunter2"}, "BotFather"),
    ],
)
def test_bad_settings_are_named_before_the_model_loads(monkeypatch, arguments, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    error = failure(*arguments)
    assert isinstance(error, InputError)
    assert cause in str(error)
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["hall"], "'#name'"), (["--ca-file", "missing.pem"], "missing.pem")]
)
def test_irc_settings_are_checked_before_the_model_loads(arguments, cause):
    error = failure("irc", "localhost", *arguments)
    assert isinstance(error, InputError)
    assert cause in str(error)


@pytest.mark.parametrize(
    ("library", "arguments"),
    [
        ("irctokens", ["irc", "localhost"]),
        ("discord", ["discord"]),
        ("slack_sdk", ["slack"]),
        ("aiogram", ["telegram"]),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, library, arguments):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"chimein.connectors.{arguments[0]}", raising=False)
    error = failure(*arguments)
    assert isinstance(error, MissingExtraError)
    assert f'".[{arguments[0]}]"' in str(error)
