from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chimein import Agent, Runtime, ScriptedEngine, calculator
from chimein.core.events import Message, Response, Silence
from chimein.errors import InputError
from chimein.scenarios import from_history, load_scenario, play, run_scenario

HERE = Path(__file__).parent


def said(events):
    return [event.text for event in events if event.type in ("message", "response", "delegate", "result")]


@pytest.mark.anyio
async def test_a_live_room_becomes_a_scenario_that_guards_it(scenario_file):
    engine = ScriptedEngine(["</response> Hm. </delegation> 6 times 7", "</response> It is 42."])
    async with Runtime(engine) as runtime:
        room = await runtime.room("kitchen", [Agent("Zoë", delegates=[calculator])])
        for speaker, text in [("no", "Lee, is it 12:30?"), ("lee", "Zoë, what is 6 times 7?")]:
            await room.say(speaker, text)
            await room.settled()
        facts = await runtime.journal.read("kitchen")
        text = from_history(facts)
    report = await play(load_scenario(scenario_file(text)))
    assert (report.passed, said(report.events), "#" in text) == (True, said(facts), False)
    changed = scenario_file(text.replace("</response> It is 42.", "</response> 42, I think."))
    assert not (await play(load_scenario(changed))).passed


@pytest.mark.parametrize(
    "path",
    [
        *(
            HERE / f"{name}.scenario.yaml"
            for name in ("results", "chatter", "mid-reply", "silence", "repeats")
        ),
        *(HERE.parents[1] / "examples" / f"{name}.scenario.yaml" for name in ("delegation", "lost-jobs")),
    ],
    ids=lambda path: path.name,
)
def test_everything_that_was_said_is_said_again(scenario_file, path):
    facts = [event for event in run_scenario(path).events if event.seq]
    replay = run_scenario(scenario_file(from_history(facts)))
    assert (replay.passed, sorted(said(replay.events))) == (True, sorted(said(facts)))


def test_failures_of_the_model_are_replayed(scenario_file):
    facts = [event for event in run_scenario(HERE / "backend.scenario.yaml").events if event.seq]
    replay = run_scenario(scenario_file(from_history(facts)))
    assert [(event.type, event.text) for event in replay.events if event.seq] == [
        (fact.type, fact.text) for fact in facts
    ]


def test_what_cannot_be_reproduced_is_kept_as_a_comment(scenario_file):
    facts = [event for event in run_scenario(HERE / "check-ins.scenario.yaml").events if event.seq]
    text = from_history(facts)
    assert '# Stored, but not reproduced: {type: response, agent: Ada, text: "Still there?"}' in text
    run_scenario(scenario_file(text)).check()


words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(str.strip)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(words, words, st.none() | words), min_size=1, max_size=4))
def test_any_text_survives_the_file(scenario_file, turns):
    facts = []
    for speaker, text, reply in turns:
        facts.append(Message("r", len(facts), seq := len(facts) + 1, id=str(seq), speaker=speaker, text=text))
        kind, fields = (Response, {"text": reply}) if reply else (Silence, {"cause": "none"})
        facts.append(kind("r", seq, seq + 1, agent="Ada", upto=seq, **fields))
    replay = run_scenario(scenario_file(from_history(facts)))
    replay.check()
    messages = [(event.speaker, event.text) for event in replay.events if event.type == "message"]
    assert messages == [turn[:2] for turn in turns]


def test_a_message_that_is_only_an_image_keeps_its_place(scenario_file):
    step = 'say: {speaker: sam, frames: "data:image/png;base64,AAAA"}'
    events = run_scenario(scenario_file(f"decide: model\nscript: [</silence>]\nsteps: [{step}]")).events
    assert len(events[0].frames) == 1
    replay = run_scenario(scenario_file(from_history(events)))
    assert (replay.passed, said(replay.events)) == (True, ["(an image)"])


def test_an_empty_room_is_refused():
    with pytest.raises(InputError, match="no messages"):
        from_history([])
