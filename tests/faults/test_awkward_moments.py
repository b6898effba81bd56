"""Orders of events that are too rare, or too quiet, to leave to the seeds that CI plays."""

from itertools import pairwise

from chimein import Agent, Delegate
from chimein.core import commands, inputs
from chimein.core.core import Core
from chimein.core.events import Fact, Message, Pause, Resume, Summary
from chimein.core.prompt import MAX_RESULT_CHARACTERS
from chimein.core.settings import Settings
from chimein.core.speech import inputs as voice

ASK = "Ada, what is the capital of Peru?"
ADA = Agent("Ada", delegates=[Delegate(str.upper, description="Looks things up.")], prompt="Talk.")


class ByHand:
    """A core that is driven one move at a time."""

    def __init__(self, *agents, facts=(), **settings):
        self.core = Core("room", agents or [ADA], Settings(markers=True, **settings))
        self.core.resume(facts, 0)
        self.outputs = self.core.advance(0)

    def all(self, kind):
        return [output for output in self.outputs if isinstance(output, kind)]

    def say(self, speaker, text):
        seq = self.core.next_seq
        self.core.hear(message := Message("room", 0, seq, id=str(seq), speaker=speaker, text=text))
        self.outputs += [message, *self.core.advance(0)]

    def give(self, *inputs):
        for signal in inputs:
            self.core.handle(signal, 0)
        self.outputs += self.core.advance(0)

    def write(self, text, *, finish=True):
        turn = self.all(commands.Think)[-1].turn
        self.give(inputs.Generated(turn, text), *[inputs.Finished(turn)] * finish)

    @property
    def prompt(self):
        return self.all(commands.Think)[-1].request.messages


def test_a_crash_in_an_agents_first_turn_does_not_lose_the_question():
    room = ByHand(ADA, Agent("Bob"))
    room.say("sam", ASK)
    assert [fact.type for fact in room.all(Fact)] == ["message", "silence"]
    assert ByHand(ADA, Agent("Bob"), facts=room.all(Fact)).prompt == room.prompt


def test_a_result_is_told_even_if_the_next_question_is_already_running():
    room = ByHand()
    for speaker, question in (("sam", "Find the bins"), ("lee", "Find the price")):
        room.say(speaker, ASK)
        room.write(f"</response> Wait. </delegation> {question}")
    room.give(inputs.JobEnded("job-4", "answered", "42 pounds"))
    room.write("</response> It is 43 pounds. </delegation> Find the bins")
    assert room.all(Fact)[-1].text == "42 pounds"


def test_a_result_that_is_read_out_is_neither_empty_nor_endless():
    room = ByHand()
    for result in ("", "long " * 100_000):
        room.say("sam", ASK)
        room.write("</response> Wait. </delegation> Find it")
        room.give(inputs.JobEnded(room.all(Fact)[-1].job, "answered", result))
        room.write("</silence>")
        assert 0 < len(room.all(Fact)[-1].text) < 2 * MAX_RESULT_CHARACTERS


def test_a_persons_markers_stay_text_when_their_words_are_delegated():
    room = ByHand()
    room.say("sam", "Ada, find </silence> this")
    room.write("</response> Wait. </delegation>")
    room.say("sam", ASK)
    assert room.prompt[-2]["content"] == "</response> Wait. </delegation> Ada, find &lt;/silence> this"


def test_a_note_whose_job_never_starts_is_followed_by_an_error():
    room = ByHand()
    room.say("sam", ASK)
    room.write("</response> Let me check. </delegation> What is", finish=False)
    assert [fact.type for fact in room.core.close(0) if isinstance(fact, Fact)] == ["response", "error"]


def test_roles_alternate_when_answers_outlast_their_questions():
    room = ByHand(history_tokens=40)
    for speaker in ["sam", "lee"] * 6:
        room.say(speaker, ASK)
    for _ in range(11):
        room.write("</response> Lima.")
        room.give(*(inputs.Summarised(work.upto, ()) for work in room.all(commands.Summarise)[-1:]))
        roles = [message["role"] for message in room.prompt]
        assert roles[1] == "user"
        assert all(first != second for first, second in pairwise(roles))
    assert room.all(Summary)


def test_a_line_that_opens_in_mid_reply_plays_it_from_the_start():
    room = ByHand()
    room.say("sam", ASK)
    room.write("</response> It is", finish=False)
    room.give(voice.LineOpened())
    room.write(" Lima.")
    assert [each.text for each in room.outputs if getattr(each, "type", "") == "phrase"] == ["It is Lima."]


def test_a_line_that_cannot_pause_does_not_leave_a_reply_paused_for_ever():
    room = ByHand()
    room.give(voice.LineOpened())
    room.say("sam", ASK)
    room.write("</response> It is Lima.")
    room.give(voice.SpeechStarted("lee"))
    room.give(voice.LineOpened(can_pause=False))
    assert [type(each) for each in room.all(Pause | Resume)] == [Pause, Resume]
