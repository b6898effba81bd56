"""What a voice line needs of the driver, besides turns."""

from dataclasses import dataclass

from chimein.engines.base import Request


@dataclass(frozen=True, slots=True)
class JudgeEnding:
    """Ask whether a speaker's `words`, which end the request, are all that they have to say.

    It replaces any earlier one for that speaker, and is answered by `EndingJudged`.
    """

    speaker: str
    words: str
    request: Request
    small_model: str | None
    """The local model to ask, if the room's engine cannot say."""
