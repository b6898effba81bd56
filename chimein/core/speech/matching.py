"""Whether a draft that began before a question had ended can stand for the real turn."""

from dataclasses import replace

from chimein.core.commands import Think
from chimein.core.speech.ending import LAST_MARKS
from chimein.engines.base import Request

# A final transcript often differs from the last partial one by no more than this.
_FINAL_MARKS = "".join(LAST_MARKS)


def same_turn(first: Think, second: Think) -> bool:
    return first.needs == second.needs and _unmarked(first.request) == _unmarked(second.request)


def _unmarked(request: Request) -> Request:
    *earlier, last = request.messages
    if not isinstance(content := last["content"], str):
        return request
    return replace(request, messages=[*earlier, {**last, "content": content.rstrip(_FINAL_MARKS)}])
