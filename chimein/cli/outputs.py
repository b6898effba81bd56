"""Files that a command writes its results to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chimein.errors import InputError


def prepare_output(path: Path, inputs: Iterable[Path]) -> None:
    """Make its folder, or refuse the path before the work is done and not after."""
    with _writing(path):
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise InputError(f"Cannot write {path}: this command reads it. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)


def write_output(path: Path, text: str) -> None:
    with _writing(path):
        path.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
