"""A room in which the runtime chose the delegates can be recorded, and replayed with no model."""

import pytest
from stand_ins import Plain, play, said

from chimein import Agent, Delegate, scenarios

pytestmark = pytest.mark.anyio

LINES = [
    "lee: morning all",
    "sam: ada what is the weather forecast",
    "sam: typical",
    "lee: ada name a city",
    "lee: ada deploy payments to prod",
    "lee: yes",
    "sam: ada deploy web to staging",
    "sam: no",
]
AGENTS = """
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Current weather and forecasts., answer: Rain until noon.}
      - {name: deploy, description: Deploys a service., answer: It is out., side_effects: true}
"""


def engine():
    def which(text):
        return "deploy" if "deploy" in text else "none"

    return Plain("Oslo.", which=which, kind=lambda text: "action" * ("deploy" in text), follows="people")


async def test_a_recording_replays_the_same_events(tmp_path):
    steps = [f"  - say: {{speaker: {line.replace(':', ', text:')}}}\n  - wait: 1\n" for line in LINES]
    (path := tmp_path / "room.scenario.yaml").write_text(f"{AGENTS}steps:\n{''.join(steps)}")
    live = await scenarios.play(scenario := scenarios.load_scenario(path), engine())
    scenarios.write_script(scenario, live.script)
    replay = await scenarios.play(scenarios.load_scenario(path))
    assert "It is out." in said(live.events)
    assert (replay.passed, said(replay.events)) == (True, said(live.events))


async def test_a_stored_room_becomes_a_scenario(open_room, tmp_path):
    weather = Delegate(
        lambda _: "Rain until noon.", name="weather", description="Current weather and forecasts."
    )
    deploy = Delegate(
        lambda _: "It is out.", name="deploy", description="Deploys a service.", side_effects=True
    )
    async with open_room(engine(), Agent("Ada", delegates=[weather, deploy])) as room:
        await play(room, *LINES)
        facts = await room.log()
    (path := tmp_path / "room.scenario.yaml").write_text(scenarios.from_history(facts))
    replay = await scenarios.play(scenarios.load_scenario(path))
    assert (replay.passed, said(replay.events)) == (True, said(facts))
