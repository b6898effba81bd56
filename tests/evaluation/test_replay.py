import pytest

from chimein import Agent, Runtime
from chimein.core.cues import Cue
from chimein.core.settings import Settings
from chimein.engines import Output, ScriptedEngine
from chimein.errors import EngineError
from chimein.evaluation.metrics import Decision, name_rule, score, worst_mistakes
from chimein.evaluation.replay import replay
from chimein.evaluation.transcripts import Conversation, Utterance

pytestmark = pytest.mark.anyio

LINES = [
    ("sam", "Lee, did you feed the cat?"),
    ("lee", "Yes, this morning."),
    ("sam", "Ada, what is the capital of France?"),
    ("Ada", "Paris."),
    ("sam", "And of Spain?"),
    ("Ada", "Madrid."),
    ("lee", "Ada is good at this."),
]


class ScoringEngine(ScriptedEngine):
    async def score(self, request, choices):
        self.requests.append(request)
        return [0.9, 0.1] if "Spain" in request.messages[-1]["content"] else [0.2, 0.8]


async def decide(lines, engine=None, label=None, **settings):
    messages = [Utterance(speaker=speaker, text=text, label=label) for speaker, text in lines]
    return [each async for each in replay(Conversation("c", "Ada", messages), Settings(**settings), engine)]


async def test_it_decides_as_a_live_room_does():
    live = []
    async with Runtime(
        ScriptedEngine(["</response> Paris.", "</response> Madrid."]), decide="cues"
    ) as runtime:
        room = await runtime.room("kitchen", agents=[Agent("Ada")])
        for speaker, text in LINES:
            if speaker != "Ada":
                live += [event async for event in await room.say(speaker, text) if hasattr(event, "p_speak")]
    replayed = await decide(LINES, decide="cues")
    assert [(round(d.p_speak, 4), d.speak) for d in replayed] == [
        (e.p_speak, e.type == "response") for e in live
    ]
    assert [d.index for d in replayed if d.speak] == [2, 4]


async def test_it_sees_neither_labels_nor_later_messages():
    whole = await decide(LINES, label="speak", decide="cues")
    for end in range(1, len(LINES)):
        part = await decide(LINES[:end], label="silent", decide="cues")
        assert [d.cue for d in part] == [d.cue for d in whole[: len(part)]]


async def test_a_scoring_model_reads_the_real_lines_and_writes_none():
    made = await decide(LINES, engine := ScoringEngine([]), decide="model")
    assert [(d.p_speak, d.speak, d.asked_model) for d in made[2:4]] == [(0.2, False, True), (0.9, True, True)]
    assert "Madrid." in engine.requests[-1].messages[-2]["content"]


async def test_a_model_that_cannot_score_is_parsed():
    engine = ScriptedEngine(["</silence>", "<think>Hm.</think></response> Invented.", "</silence>"])
    assert [d.speak for d in await decide(LINES[:3], engine, decide="model")] == [False, True, False]
    assert "Invented" not in str(engine.requests[-1].messages)


async def test_a_failing_model_is_an_error_and_not_a_silence():
    with pytest.raises(EngineError, match="out of memory"):
        await decide(LINES, ScriptedEngine([Output(fails="out of memory")]), decide="model")


async def test_a_long_conversation_keeps_its_prompt_bounded():
    lines = [("sam", f"line {n} " + "word " * 40) for n in range(120)]
    made = await decide(lines, engine := ScoringEngine([]), decide="model", history_tokens=400)
    assert len(made) == 120
    assert "line 100 " not in str(engine.requests[-1].messages)


def test_the_scores_of_a_worked_example():
    cases = [
        ("Ada, hi", "speak", 0.9),
        ("and then?", "speak", 0.4),
        ("ada's fine", "silent", 0.6),
        ("Canada", "silent", 0.1),
        ("no", "silent", 0.2),
        ("unlabelled", None, 0.9),
    ]
    chat = Conversation("c", "Ada", [Utterance(speaker="sam", text=t, label=label) for t, label, _ in cases])
    made = [Decision(chat, n, Cue(p, False, ("",)), p, p > 0.5, n < 3) for n, (_, _, p) in enumerate(cases)]
    scores = score(made)
    assert (scores.recall, scores.precision, scores.recall_at_5, scores.asked_model) == (0.5, 0.5, 0.5, 0.5)
    assert (scores.false_speak, scores.balanced_accuracy) == pytest.approx((1 / 3, 7 / 12))
    assert scores.right_by_kind == {"addressed": 1, "implicit": 0, "mentioned": 0, "other": 1}
    assert [d.speak for d in name_rule(made)] == [True, False, True, False, False, False]
    assert {d.index for d in worst_mistakes(made, 5)} == {1, 2}
    assert score(made[:2]).balanced_accuracy is None
