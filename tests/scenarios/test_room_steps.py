"""The steps that stand for a program's calls, and agents that come from code."""

import sys

import anyio
import pytest

from chimein import ScriptedEngine
from chimein.core.events import Fact
from chimein.errors import InputError
from chimein.scenarios import from_history, load_scenario, play, run_scenario, timeline

BOT = """
from chimein import Agent, Delegate

def whoami(question, job):
    "Says who is asking."
    return f"{job.user} of {job.metadata['team']}"

def polite(text):
    return text.replace("Obviously", "Yes")

ada = Agent("Ada", "Be brief.", delegates=[Delegate(whoami, users=["U1"])], review=polite)
"""
BUSY = """
group: true
script: ["</response> At noon.", "</response> The build is red.", "</response> Yes."]
steps:
  - say: {speaker: sam, user: U1, id: m1, text: "Lee, when is lunch?"}
  - expect: silence
  - edit: {id: m1, text: "Ada, when is lunch?"}
  - expect: {type: response, text: At noon., user: U1}
  - wait: 5
  - notify: build failed
  - expect: {type: response, text: The build is red.}
  - wait: 5
  - announce: Fire drill at 3.
  - expect: {type: response, text: Fire drill at 3.}
  - configure: {instructions: Answer in rhyme., talkativeness: 0}
  - expect: {type: configured, talkativeness: 0}
  - configure: {talkativeness: null}
  - expect: {type: configured, talkativeness: null, instructions: Answer in rhyme.}
  - wait: 5
  - say: {speaker: sam, user: U1, text: "Ada, are you there?"}
  - expect: {type: response, text: Yes.}
"""


@pytest.fixture
def bot(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "bot.py").write_text(BOT)


def test_a_room_with_edits_notices_and_settings_plays_and_can_be_replayed_from_its_history(scenario_file):
    (report := run_scenario(scenario_file(BUSY))).check()
    replay = from_history([event for event in report.events if isinstance(event, Fact)])
    assert "not reproduced" not in replay
    assert replay.count("type: response") == 4
    run_scenario(scenario_file(replay)).check()


@pytest.mark.parametrize("restart", ["wait: 0", "restart: crash"])
def test_a_deleted_message_leaves_the_prompt(scenario_file, restart):
    text = f"""
group: true
steps:
  - say: {{speaker: sam, id: m1, text: "Lee, the vault's code is 4417"}}
  - say: {{speaker: sam, text: "Lee, lunch is at noon"}}
  - wait: 1
  - delete: m1
  - expect: {{type: deleted, id: m1}}
  - {restart}
  - say: {{speaker: lee, text: "Ada, what did Sam say?"}}
  - expect: response
"""
    engine = ScriptedEngine(["</response> Noon."])
    anyio.run(play, load_scenario(scenario_file(text)), engine).check()
    prompt = str(engine.requests[-1].messages)
    assert ("lunch is at noon" in prompt, "4417" in prompt) == (True, False)


def test_a_schedule_that_repeats_does_not_keep_a_failing_run_going(scenario_file):
    text = """
script: []
steps:
  - schedule: {text: tick, every: 60, exact: true}
  - schedule: {text: dropped, after: 100, exact: true}
  - schedule: {text: late, after: 200, exact: true}
  - unschedule: dropped
  - expect: {type: response, text: dropped}
"""
    report = run_scenario(scenario_file(text))
    said = [(event.at, event.text) for event in report.events if event.type == "response"]
    assert (report.passed, said) == (False, [(60, "tick"), (120, "tick"), (180, "tick"), (200, "late")])


def test_a_time_or_a_repeat_may_be_a_number(scenario_file):
    text = """
start: 2031-05-30T00:00Z
script: []
steps:
  - schedule: {text: tick, at: 1937865630, every: 60, exact: true}
  - expect: {type: scheduled, every: 60}
  - expect: {type: response, at: 30}
  - schedule: {text: tock, every: weekday at 9, exact: true}
  - expect: {every: "weekday at 09:00"}
"""
    run_scenario(scenario_file(text)).check()


def test_a_failure_shows_what_was_configured_and_scheduled(scenario_file):
    text = """
script: []
steps:
  - configure: {talkativeness: 0}
  - schedule: {text: tick, every: 60, exact: true}
  - expect: silence
"""
    explained = run_scenario(scenario_file(text)).explain()
    assert "configured {talkativeness: 0}" in explained
    assert "scheduled {agent: Ada, text: tick, every: 60}" in explained


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("delete: m9", "No message with the id 'm9'"),
        ("edit: {id: m9, text: hi}", "No message with the id 'm9'"),
        ("unschedule: tea", "No schedule 'tea'"),
        ("schedule: {text: tea, at: 2031-05-29T09:00}", "is in the past"),
        ("schedule: {text: tea, every: blue moon}", "every must be"),
        ("notify: {text: tea, agent: Max}", "no agent 'Max'"),
        ("configure: {timezone: Mars}", "timezone must be"),
    ],
)
def test_a_bad_step_names_its_line_and_cause(scenario_file, step, cause):
    with pytest.raises(InputError, match=f":4: .*{cause}"):
        run_scenario(scenario_file(f"start: 2031-05-30\nscript: []\nsteps:\n  - {step}\n"))


def test_an_agent_from_code_keeps_its_delegates_users_and_review(scenario_file, bot):
    text = """
agents: ["bot:ada"]
script:
  - {routed: true, to: whoami, text: "who am I?"}
  - {routed: true, to: whoami, text: "who am I?"}
  - {routed: true, text: Obviously.}
steps:
  - say: {speaker: sam, user: U1, metadata: {team: ops}, text: "Ada, who am I?"}
  - expect: {type: response, agent: Ada, contains: U1 of ops}
  - say: {speaker: sam, user: U2, text: "Ada, who am I?"}
  - never: {type: result, ok: true}
  - say: {speaker: sam, text: "Ada, are you a bot?"}
  - expect: {type: response, text: Yes.}
"""
    run_scenario(scenario_file(text)).check()


def test_a_file_can_change_an_agent_from_code_and_name_the_same_things_itself(scenario_file, bot):
    text = """
agents:
  - {agent: "bot:ada", name: Max}
  - {name: "bot:ada", review: "bot:polite", delegates: [{function: reminders, users: U1}]}
steps: [wait: 1]
"""
    changed, plain = load_scenario(scenario_file(text)).build_agents()
    assert (changed.name, changed.instructions, plain.name) == ("Max", "Be brief.", "bot:ada")
    assert (plain.review, plain.delegates_by_name["reminders"].users) == (changed.review, ("U1",))
    with pytest.raises(InputError, match=":1: bot:polite is not an Agent"):
        load_scenario(scenario_file('agents: ["bot:polite"]\nsteps: [wait: 1]')).build_agents()


def test_a_crowd_shares_one_lane_and_failures_are_listed_first(scenario_file):
    lines = "".join(f"  - say: {{speaker: p{n}, text: 'Lee, hi'}}\n" for n in range(8))
    failing = run_scenario(scenario_file(f"script: []\nsteps:\n{lines}  - expect: response\n"))
    top, _, crowded = timeline([run_scenario(scenario_file(BUSY)), failing]).split("<section")
    assert "1 passed, 1 failed" in top
    assert 'href="#failure-2"' in top
    assert "--lanes: 2" in crowded
    assert "8 people" in crowded
