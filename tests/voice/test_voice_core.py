"""The core, driven by hand on a clock of the test's own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from voice_driver import RECIPE, Driver

from chimein import Agent, Delegate
from chimein.core import commands, inputs
from chimein.core.events import Event, Fact
from chimein.core.speech import inputs as voice
from chimein.core.speech.settings import VoiceSettings


def test_a_draft_counts_for_nothing_until_its_turn_is_confirmed():
    room = Driver()
    room.say("Ada, what is 2 plus 2?")
    room.write("</response> Let me check. </delegation> 2 + 2")
    room.wait(0.2)
    room.say("Plus 3?")
    assert not room.of(Event)
    assert [stop.work for stop in room.of(commands.Stop)] == room.of(commands.Think)[:1]
    room.write("</response> One moment. </delegation> 2 + 2 + 3")
    assert not room.of(Event)
    room.wait(1)
    assert [job.delegation.question for job in room.of(commands.RunJob)] == ["2 + 2 + 3"]
    assert [phrase.text for phrase in room.of("phrase")] == ["One moment."]
    assert len(room.of(commands.Think)) == 2


def test_words_are_read_while_they_are_spoken():
    room = Driver()
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "Ada, who painted Guernica", False))
    assert (
        room.of(commands.Prefill)[0]
        .request.messages[-1]["content"]
        .endswith("sam: Ada, who painted Guernica")
    )
    assert not room.of(commands.Think)


def test_what_an_interruption_changed_is_read_at_the_first_word():
    room = Driver()
    room.begin_reply()
    room.wait(1.5)
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "How", False))
    room.send(voice.Transcript("sam", "How do", False))
    [prefill] = room.of(commands.Prefill)
    assert [each["content"] for each in prefill.request.messages[-2:]] == [
        "</response> Heat the oven",
        "sam: How",
    ]


@pytest.mark.parametrize(
    ("final", "drafts"), [("Ada, what is 3.5 halved?", 1), ("Ada, what is 35 halved?", 2)]
)
def test_an_eager_draft_is_kept_if_only_the_last_mark_changes(final, drafts):
    room = Driver(line=voice.LineOpened(eager=True))
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "Ada, what is 3.5 halved", False))
    room.send(voice.Transcript("sam", final, True), voice.SpeechStopped("sam"))
    room.wait(1)
    assert len(room.of(commands.Think)) == drafts
    assert room.of(commands.Adopt)[0].work is room.of(commands.Think)[-1]


def test_nothing_is_drafted_for_side_talk_or_against_the_setting():
    room, frugal = Driver(), Driver(voice=VoiceSettings(draft_ahead=False))
    room.say("Lee, did you buy the milk?")
    frugal.say("Ada, why is the sky blue?")
    assert not room.of(commands.Think)
    assert not frugal.of(commands.Think)


@pytest.mark.parametrize(
    ("reports", "heard"),
    [
        ([], ""),
        ([voice.Played(1, words=3)], "Heat the oven"),
        ([voice.Played(1), voice.Played(2, 0.5)], "Heat the oven to a high setting. Whisk four eggs"),
        (
            [voice.Played(2, words=1), voice.Played(1, 0.2), voice.Played(99)],
            "Heat the oven to a high setting. Whisk",
        ),
    ],
)
def test_what_was_heard_follows_the_reports(reports, heard):
    room = Driver(line=voice.LineOpened(reports_playback=True))
    room.begin_reply()
    room.wait(3)
    room.send(*reports)
    room.say("Stop.")
    assert [cut.heard for cut in room.of("interrupted")] == [heard]


def test_what_was_heard_is_stored_as_it_was_written():
    room = Driver(line=voice.LineOpened(reports_playback=True))
    room.begin_reply("## Cake 🎂\n- See [**this** page](https://example.com/cake) for the rest. 🎉")
    assert [phrase.text for phrase in room.of("phrase")] == ["Cake", "See this page for the rest."]
    room.send(voice.Played(1), voice.Played(2, words=3))
    room.say("Stop.")
    assert room.of("interrupted")[0].heard == "## Cake 🎂\n- See [**this** page](https://example.com/cake)"


def test_an_action_is_read_out_exactly_for_approval():
    fetch = Delegate(lambda question: "Done.", name="fetch", description="Fetches files.", side_effects=True)
    room = Driver(Agent("Ada", delegates=[fetch]))
    room.begin_reply("</delegation> get https://example.com/*.csv")
    [route] = room.of(commands.Route)
    room.send(inputs.Routed(route.turn, "fetch", route.question))
    assert "https://example.com/*.csv" in " ".join(phrase.text for phrase in room.of("phrase"))


def test_the_agent_is_told_that_it_speaks_aloud_only_while_a_line_is_open():
    room = Driver(markers=False)
    assert "speaking aloud" in room.core.prompt_ahead("Ada").messages[0]["content"]
    room.send(voice.LineClosed(room.line))
    assert "aloud" not in str(room.core.prompt_ahead("Ada").messages)


def test_an_asker_hears_that_the_model_is_down():
    room = Driver()
    room.say("Ada, why is the sky blue?")
    room.send(inputs.Unavailable(room.of(commands.Think)[-1].turn, "Down."))
    room.wait(room.settings.voice.short_wait)
    assert [phrase.text for phrase in room.of("phrase")] == [room.of("delayed")[0].text]


def test_nothing_is_spoken_before_its_review():
    room = Driver(Agent("Ada", review=lambda text: text))
    room.begin_reply("The code is 1234. Keep it safe.")
    room.wait(5)
    assert not room.of("phrase")
    room.send(inputs.Reviewed(room.of(commands.Review)[0].turn, "I **cannot** say. Sorry."))
    assert [phrase.text for phrase in room.of("phrase")] == ["I cannot say.", "Sorry."]


def test_a_spoken_turn_keeps_its_user_id():
    room = Driver()
    room.send(voice.Transcript("sam", "Ada, why is the sky blue?", True, "u1"))
    room.wait(1)
    assert room.of("message")[0].user == "u1"
    assert len(room.of(commands.Think)) == 1


def test_the_voices_pace_is_learnt_from_where_phrases_begin_and_end():
    room = Driver(line=voice.LineOpened(reports_playback=True))
    room.begin_reply()
    room.send(voice.Played(1, 0))
    room.wait(7 / 4)
    room.send(voice.Played(1), voice.Played(2, 0))
    room.wait(1)
    room.say("Stop.")
    assert room.of("interrupted")[0].heard.endswith("Whisk four eggs")


def test_an_answer_that_has_not_begun_waits_for_side_talk():
    room = Driver(line=voice.LineOpened(reports_playback=True))
    room.begin_reply()
    room.say("Sam, did you buy the milk?", "lee")
    room.wait(1)
    assert [e.type for e in room.of(Event) if e.type in ("pause", "resume", "stop")] == ["pause", "resume"]


def test_a_backchannel_that_runs_into_the_reply_can_still_interrupt_it():
    room = Driver()
    room.say("Ada, how do I make a cake?")
    room.wait(1)
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "okay", False))
    room.write(f"</response> {RECIPE}")
    room.wait(1)
    room.send(voice.Transcript("sam", "okay actually", False))
    assert [cut.heard for cut in room.of("interrupted")] == ["Heat the"]


@pytest.mark.parametrize(("reply", "turns"), [("Bake it.", 1), ("Shall I go on or stop?", 2)])
def test_a_late_stop_needs_no_answer_unless_it_is_one(reply, turns):
    room = Driver()
    room.begin_reply(reply)
    room.wait(5)
    room.say("Stop.")
    room.wait(1)
    assert len(room.of(commands.Think)) == turns


def test_every_prompt_holds_only_what_was_heard_also_after_a_summary_and_a_restart():
    room = Driver(Agent("Ada"), Agent("Bob"), history_tokens=60)
    for _ in range(4):
        room.begin_reply()
        room.wait(1.5)
        room.say("Stop.")
        room.wait(1)
        room.send(*(inputs.Summarised(work.upto, ("Cake.",)) for work in room.of(commands.Summarise)[-1:]))
    assert room.of("summary")
    assert "Whisk" not in str(room.of(commands.Summarise))
    for name in ("Ada", "Bob"):
        prompt = room.core.prompt_ahead(name).messages
        assert "Heat the oven" in str(prompt)
        assert "high setting" not in str(prompt)
        assert room.reopened().prompt_ahead(name).messages == prompt
    assert ("Ada", "Heat the oven") in room.reopened().conversation()


def test_a_client_that_goes_silent_cannot_hang_the_room():
    room = Driver(line=voice.LineOpened(reports_playback=True))
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "Ada, why is the sky blue", False))
    room.wait(15)
    room.write("</response> Air scatters blue light.")
    room.send(voice.SpeechStarted("lee"))
    room.wait(30)
    assert room.of("response")
    assert room.core.idle


def test_a_final_transcript_that_comes_too_late_is_not_a_second_turn():
    room = Driver()
    room.send(
        voice.SpeechStarted("sam"),
        voice.Transcript("sam", "Lee, hello", False),
        voice.SpeechStopped("sam"),
    )
    room.wait(5)
    room.send(voice.Transcript("sam", "Lee, hello.", True))
    room.wait(5)
    assert [message.text for message in room.of("message")] == ["Lee, hello"]


def test_a_crowd_loses_no_words():
    room = Driver()
    for number in range(50):
        room.send(voice.SpeechStarted(f"p{number}"), voice.Transcript(f"p{number}", "Lee, hello", False))
    assert len(room.of("message")) == 18
    room.wait(20)
    assert len(room.of("message")) == 50


def test_the_room_goes_on_in_text_when_the_line_closes():
    room = Driver()
    room.say("Ada, why is the sky blue?")
    room.send(voice.LineClosed(room.line))
    room.write("</response> Air scatters blue light.")
    assert [event.type for event in room.of(Event)] == ["message", "delta", "response"]
    assert room.core.idle


speakers = st.sampled_from(["sam", "lee"])
texts = st.sampled_from(["", "Ada, why?", "stop", "mm hm", "and, um", "Lee, hello.", "heat the oven"])
outputs = st.sampled_from(["</response> Heat the oven. ", "Then bake.", "</silence>", " </delegation> 2 + 2"])
moves = st.one_of(
    st.builds(voice.SpeechStarted, speakers),
    st.builds(voice.SpeechStopped, speakers),
    st.builds(voice.Transcript, speakers, texts, st.booleans()),
    st.just(voice.Transcript("sam", "Ada, why?", True)),
    st.builds(voice.SoundJudged, speakers, st.sampled_from([0, 1])),
    st.builds(voice.EndingJudged, speakers, st.just("why"), st.sampled_from([None, 0, 1])),
    st.builds(voice.Played, st.integers(1, 4), st.sampled_from([0, 0.5, 1])),
    st.sampled_from([0.1, 0.3, 1.0, 5.0]),
    st.sampled_from(["finish", "fail", "job", "redial"]),
    outputs.map(lambda text: [text]),
    outputs.map(lambda text: [text]),
)


@settings(max_examples=150)
@given(
    st.builds(voice.LineOpened, st.booleans(), st.booleans(), st.booleans(), st.booleans()),
    st.lists(moves, min_size=20, max_size=80),
)
def test_any_order_of_inputs_settles_and_replays(line, sequence):
    room = Driver(line=line)

    def make(move):
        turn = max([0, *(think.turn for think in room.of(commands.Think))])
        match move:
            case float():
                room.wait(move)
            case [text]:
                room.send(inputs.Generated(turn, text))
            case "finish" | "fail":
                room.send(inputs.Finished(turn) if move == "finish" else inputs.Failed(turn, "Down."))
            case "job":
                room.send(*(inputs.JobEnded(job.job, "answered", "Four") for job in room.core.open_jobs))
            case "redial":
                room.send(voice.LineClosed(line), line)
            case _:
                room.send(move)

    for move in [*sequence, *[30.0, "job", "finish"] * 30]:
        make(move)
    assert room.core.idle
    facts = room.of(Fact)
    assert [fact.seq for fact in facts] == list(range(1, len(facts) + 1))
    assert len(room.of("interrupted")) <= len(room.of("stop"))
    assert all(facts[cut.of - 1].text.startswith(cut.heard) for cut in room.of("interrupted"))
    assert {id(think) for think in room.of(commands.Think)} <= {
        id(stop.work) for stop in room.of(commands.Stop)
    }
    assert room.reopened().prompt_ahead("Ada") == room.core.prompt_ahead("Ada")
