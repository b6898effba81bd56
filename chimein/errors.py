"""The errors that chimein raises on purpose. Each message names the cause and any fix."""


class ChimeinError(Exception):
    """Base of every error below."""


class InputError(ChimeinError, ValueError):
    """A message, setting or file is malformed or past a stated limit."""


class MissingExtraError(ChimeinError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra. In the chimein checkout, run: pip install ".[{extra}]"'
        )


class EngineError(ChimeinError):
    """The model could not be loaded, reached or run."""


class RefusedRequestError(EngineError):
    """The engine works, but will not take this request."""


class ContextOverflowError(RefusedRequestError):
    """A prompt does not fit in the model's context."""


class StoreError(ChimeinError):
    """The journal could not be opened, read or written."""


class SecondWriterError(StoreError):
    """Someone else has appended to a room since it was opened here."""


class RoomClosedError(ChimeinError):
    """The room no longer takes input."""


class RoomBusyError(ChimeinError):
    """The room's mailbox is full. Nothing was stored: send the message again later."""


class DelegateError(ChimeinError):
    """Raised by a delegate that failed for a reason that people may be told."""


class DeclinedError(DelegateError):
    """Raised by a delegate that the question does not suit. The agent then answers for itself."""


def first_cause(error: BaseException) -> BaseException:
    """The error itself, out of the groups that tasks have wrapped it in."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
