"""`chimein irc`, `discord`, `slack` and `telegram`: run the agents as a bot."""

import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from chimein.cli import options
from chimein.errors import InputError

if TYPE_CHECKING:
    from anyio import CancelScope

    from chimein import Agent
    from chimein.connectors import Network

Private = Annotated[bool, Option(help="Answer private messages.")]
ApiUrl = Annotated[str | None, Option(help="The base of the network's API.  [default: the public one]")]


@options.with_runtime
def irc(
    wanted: options.RuntimeOptions,
    host: Annotated[str, Argument(help="The IRC server.")],
    channels: Annotated[list[str] | None, Argument(help="Channels to join, quoted: '#name'.")] = None,
    port: Annotated[int | None, Option(help="[default: 6697, or 6667 without TLS]")] = None,
    tls: Annotated[bool, Option(help="Encrypt, and verify the server's certificate.")] = True,
    ca_file: Annotated[Path | None, Option(help="Certificates to trust in place of the system's.")] = None,
    nick: Annotated[str | None, Option(help="[default: the agent's name]")] = None,
    account: Annotated[str | None, Option(help="The SASL account.  [default: the nick]")] = None,
    bots: Annotated[list[str] | None, Option("--bot", help="Another bot's nick. Repeatable.")] = None,
    line_interval: Annotated[float, Option(help="Seconds between lines, after a short burst.")] = 2.0,
    private: Private = True,
) -> None:
    """Run a bot on IRC.

    Secrets come from CHIMEIN_IRC_SASL_PASSWORD, CHIMEIN_IRC_PASSWORD (the server's) and
    CHIMEIN_IRC_KEYS ('#one=key #two=key').
    """
    from chimein.connectors.irc import Irc, IrcSettings

    settings = IrcSettings(
        host,
        nick or wanted.name or "chimein",  # The agent's name is known later, and the rest is checked now.
        channels or (),
        port=port,
        tls=tls,
        ca_file=ca_file,
        password=os.environ.get("CHIMEIN_IRC_PASSWORD"),
        account=account,
        sasl_password=os.environ.get("CHIMEIN_IRC_SASL_PASSWORD"),
        keys=dict(pair.partition("=")[::2] for pair in os.environ.get("CHIMEIN_IRC_KEYS", "").split()),
        bots=bots or (),
        private=private,
        line_interval=line_interval,
    )
    _run(lambda agent: Irc(replace(settings, nick=nick or agent.name)), wanted)


@options.with_runtime
def discord(
    wanted: options.RuntimeOptions,
    channels: Annotated[
        list[int] | None, Option("--channel", help="A channel's id. Repeatable.  [default: all it can see]")
    ] = None,
    private: Private = True,
) -> None:
    """Run a bot on Discord. Its token comes from CHIMEIN_DISCORD_TOKEN."""
    from chimein.connectors.discord import Discord

    token = _secret("CHIMEIN_DISCORD_TOKEN", "the bot's token")
    _run(lambda _: Discord(token, channels=channels or (), private=private), wanted)


@options.with_runtime
def slack(
    wanted: options.RuntimeOptions,
    channels: Annotated[
        list[str] | None, Option("--channel", help="A channel's id. Repeatable.  [default: all it is in]")
    ] = None,
    private: Private = True,
    api_url: ApiUrl = None,
) -> None:
    """Run a bot on Slack. Its tokens come from CHIMEIN_SLACK_BOT_TOKEN and CHIMEIN_SLACK_APP_TOKEN."""
    from chimein.connectors.slack import Slack

    network = Slack(
        _secret("CHIMEIN_SLACK_BOT_TOKEN", "the app's bot token (xoxb-…)"),
        _secret("CHIMEIN_SLACK_APP_TOKEN", "the app-level token (xapp-…)"),
        channels=channels or (),
        private=private,
        api_url=api_url,
    )
    _run(lambda _: network, wanted)


@options.with_runtime
def telegram(
    wanted: options.RuntimeOptions,
    chats: Annotated[
        list[int] | None, Option("--chat", help="A group's or a person's id. Repeatable.  [default: anyone]")
    ] = None,
    private: Private = True,
    api_url: ApiUrl = None,
) -> None:
    """Run a bot on Telegram. Its token comes from CHIMEIN_TELEGRAM_TOKEN."""
    from chimein.connectors.telegram import Telegram

    token = _secret("CHIMEIN_TELEGRAM_TOKEN", "the token that BotFather gave")
    network = Telegram(token, chats=chats or (), private=private, api_url=api_url)
    _run(lambda _: network, wanted)


def _secret(variable: str, meaning: str) -> str:
    if not (secret := os.environ.get(variable, "").strip()):
        raise InputError(f"Set {variable} to {meaning}.")
    return secret


def _run(network_for: Callable[[Agent], Network], wanted: options.RuntimeOptions) -> None:
    import anyio

    from chimein.connectors import connect

    async def serve() -> None:
        async with wanted.open() as (runtime, agents):
            network = network_for(agents[0])
            print(f"Connecting as {agents[0].name}. Ctrl-C stops the bot.", file=sys.stderr)
            with anyio.CancelScope() as running:
                _stop_on_sigterm(running)
                await connect(network, runtime, agents)

    anyio.run(serve)


def _stop_on_sigterm(running: CancelScope) -> None:
    """A service manager's stop should store what is in hand, as Ctrl-C does."""
    import asyncio

    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
