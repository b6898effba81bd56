"""Asking a model whether someone who has paused has finished."""

from chimein.core.speech.commands import JudgeEnding
from chimein.core.speech.inputs import EndingJudged
from chimein.engines import Engine
from chimein.runtime.effects import Post


async def judge_ending(engine: Engine, work: JudgeEnding, post: Post) -> None:
    post(EndingJudged(work.speaker, work.words, None))
