"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import typer

from chimein.cli import chat, connect, evaluate, history, parse, run, serve, transfer, voice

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
app.command()(connect.slack)
app.command()(connect.telegram)
app.command()(run.run)
app.command()(run.schema)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.fit)
app.command("export")(transfer.export_rooms)
app.command("import")(transfer.import_rooms)
app.command()(parse.parse)
