"""The `chimein` command."""

import os
import sys
from typing import NoReturn

from chimein.errors import ChimeinError, InputError
from chimein.text import printable

INTERRUPTED = 130


def main() -> None:
    """Run a command. Exit 2 means bad input, and 1 any other failure."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        from chimein.cli.commands import app  # Here, because Ctrl-C may come while it loads.

        app()
    except ChimeinError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        _leave_now()
    except SystemExit as exit:
        if exit.code == INTERRUPTED:  # What typer makes of a Ctrl-C.
            _leave_now()
        raise


def _leave_now() -> NoReturn:
    """Everything of ours is stored and closed by now. A download's threads would go on."""
    try:
        sys.stdout.flush()
    finally:  # Ctrl-C also ends whatever was reading the pipe.
        os._exit(INTERRUPTED)
