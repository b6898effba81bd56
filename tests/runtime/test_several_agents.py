"""Several agents, bots, check-ins, repeats and policies, mostly on the core and a clock of the test's own."""

from dataclasses import replace

import pytest

from chimein import Agent, AskModel
from chimein.core.commands import Think
from chimein.core.core import Core
from chimein.core.events import Fact
from chimein.core.inputs import Finished, Generated
from chimein.core.settings import Settings
from chimein.runtime.messages import new_message


class Table:
    """Drives a core. The model gives `reply(agent)` at once."""

    def __init__(self, reply, *agents, **settings):
        self.core, self.reply, self.now = (
            Core("r", agents or [Agent("Ada")], Settings(markers=True, **settings)),
            reply,
            0,
        )

    def say(self, speaker, text, **options):
        message = new_message("r", speaker, text, **options)
        self.core.hear(replace(message, at=self.now, seq=self.core.next_seq))
        return self.run()

    def wait(self, seconds):
        end, facts = self.now + seconds, []
        while (deadline := self.core.deadline) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            facts += self.run()
        self.now = end
        return facts

    def run(self):
        facts = []
        while outputs := self.core.advance(self.now):
            facts += [output for output in outputs if isinstance(output, Fact)]
            for think in (output for output in outputs if isinstance(output, Think)):
                self.core.handle(
                    Generated(think.turn, self.reply(think.request.key.split("\n")[1])), self.now
                )
                self.core.handle(Finished(think.turn), self.now)
        return facts


def speakers(facts):
    return [fact.agent for fact in facts if fact.type == "response"]


def test_the_agent_that_is_addressed_gets_the_floor():
    table = Table(lambda name: "</response> Lisbon.", Agent("Ada"), Agent("Bob"))
    assert speakers(table.say("sam", "Bob, what is the capital of Portugal?")) == ["Bob"]


def test_one_agent_answers_a_question_that_is_open_to_both():
    def people_only(situation):
        return situation.speaker == "sam"

    table = Table(lambda name: "</response> Lisbon.", Agent("Ada"), Agent("Bob"), decide=people_only)
    assert len(speakers(table.say("sam", "does anyone know the capital of Portugal?"))) == 1


def test_the_more_talkative_agent_is_the_keener():
    agents = Agent("Ada", talkativeness=0.2), Agent("Bob", talkativeness=0.9)
    table = Table(
        lambda name: "</response> Lisbon.", *agents, decide=lambda situation: situation.speaker == "sam"
    )
    assert speakers(table.say("sam", "does anyone know the capital of Portugal?")) == ["Bob"]


def test_an_exchange_with_a_bot_is_capped_until_a_person_speaks():
    table = Table(lambda name: "</response> Fine, and you?", max_agent_run=3)
    assert sum(len(speakers(table.say("echo", "Ada, how are you?", bot=True))) for _ in range(10)) == 3
    assert speakers(table.say("sam", "Ada, how are you?")) == ["Ada"]


def test_an_agent_checks_in_once_in_a_quiet_spell_and_within_its_budget():
    lines = (f"</response> Still there? {number}" for number in range(99))
    table = Table(lambda name: next(lines), Agent("Ada", check_in_after=60), check_ins_per_hour=2)
    assert not table.wait(999)
    spoke = []
    for _ in range(4):
        table.say("sam", "Lee, back in a bit")
        spoke.append(len([fact for fact in table.wait(300) if fact.type == "quiet"]))
    assert spoke == [1, 1, 0, 0]
    assert speakers(table.wait(9999)) == ["Ada"]


def test_a_repeat_is_suppressed_only_when_nobody_asked():
    table = Table(lambda name: "</response> Yes.", decide="model")
    assert speakers(table.say("sam", "Ada, is it raining?")) == ["Ada"]
    assert speakers(table.say("sam", "Ada, is it cold?")) == ["Ada"]
    assert table.say("lee", "Sam, take a coat")[-1].cause == "it would only repeat itself"


@pytest.mark.parametrize("policy", [lambda situation: 1 / 0, lambda situation: "yes"])
def test_a_broken_policy_is_an_error_and_the_room_goes_on(policy):
    table = Table(
        lambda name: "</response> Hi.", decide=lambda s: policy(s) if "boom" in s.text else AskModel()
    )
    (error,) = table.say("sam", "boom")
    assert "The policy failed" in error.text
    assert speakers(table.say("sam", "hello")) == ["Ada"]


def test_a_silence_is_never_put_down_to_a_reason_to_speak():
    table = Table(lambda name: "</response> Hi.", decide=lambda situation: False)
    assert table.say("sam", "Ada, is it raining?")[-1].cause == "the policy chose silence"
    assert table.say("sam", "Lee, are you in?")[-1].cause == "addressed to someone else"
