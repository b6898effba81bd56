"""The errors that chimein raises on purpose. Each message names the cause and any fix."""


class ChimeinError(Exception):
    """Base of every error below."""


class InputError(ChimeinError, ValueError):
    """A message, setting or file is malformed or past a stated limit."""


class NotFoundError(InputError):
    """The room has no message or schedule with that id."""


class MissingExtraError(ChimeinError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra. In the chimein checkout, run: pip install ".[{extra}]"'
        )


class EngineError(ChimeinError):
    """The model could not be loaded, reached or run."""


class EngineUnavailableError(EngineError):
    """The model cannot be reached or is overloaded, so the same request may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """How many seconds the server asked us to wait, if it said."""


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


class ApprovalNeededError(ChimeinError):
    """Raised by a delegate that must not go on until a person has approved `action`.

    After approval, which may come after a restart, it is called again with `plan` as `job.approved_plan`.
    """

    def __init__(self, action: str, plan: str) -> None:
        super().__init__("This action needs approval.")
        self.action = action
        self.plan = plan


def cause_of(error: BaseException) -> str:
    """What people may be told of an error. The text of anyone else's exception could hold a secret."""
    error = first_cause(error)
    return str(error)[:2000] if isinstance(error, ChimeinError) else f"It raised {type(error).__name__}."


def first_cause(error: BaseException) -> BaseException:
    """The error itself, out of the groups that tasks have wrapped it in."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
