"""The `chimein` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys

import typer

from chimein.cli import chat, connect, evaluate, history, parse, run, serve, transfer, voice
from chimein.errors import ChimeinError, InputError

app = typer.Typer(
    help="An AI participant that knows when to speak.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, which hold people's messages.
)
app.command()(chat.chat)
app.command()(history.history)
app.command()(serve.serve)
app.command()(voice.voice)
app.command()(connect.irc)
app.command()(connect.discord)
app.command()(run.run)
app.command()(run.schema)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.fit)
app.command("export")(transfer.export_rooms)
app.command("import")(transfer.import_rooms)
app.command()(parse.parse)


def main() -> None:
    """Run a command. Exit 2 means bad input, and 1 any other failure."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except ChimeinError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as exit:
        if exit.code == 130:
            # After Ctrl-C, everything of ours is stored and closed. A download's threads would go on.
            sys.stdout.flush()
            os._exit(130)
        raise
