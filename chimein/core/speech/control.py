"""The floor of a room that has a voice line: it is shared with people, and a reply takes time to say."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Literal

from chimein.agents.agent import Agent
from chimein.core.commands import Outputs, Warm
from chimein.core.context import Context
from chimein.core.draft import Draft
from chimein.core.events import Delayed, Delegation, Delta, Halt, Pause, Phrase, Response, Resume
from chimein.core.floor import Floor
from chimein.core.speech.commands import JudgeEnding
from chimein.core.speech.ending import ending_request
from chimein.core.speech.inputs import Held, LineClosed, LineOpened, Played, SpeechInput, Verdict, VoiceInput
from chimein.core.speech.lookahead import Lookahead
from chimein.core.speech.overlap import has_command, only_halts
from chimein.core.speech.playback import Playback
from chimein.core.speech.reply import Reply
from chimein.core.speech.retelling import Retelling
from chimein.core.speech.utterances import Utterance, Utterances

WaitsFor = Literal["verdict", "people"] | None
_LAST_QUESTION = re.compile(r"[^.!?。！？؟\n]{1,120}[?？؟]\W*$")


class VoiceControl:
    """Stands between the core and its floor while a line is open.

    It leaves the model's output unread for as long as people are talking. That is what keeps a draft from
    being played, stored or delegated before its turn is confirmed.
    """

    def __init__(self, context: Context, floor: Floor, agents: Sequence[Agent]) -> None:
        self.lines: list[LineOpened] = []
        self.reply: Reply | None = None
        self._context = context
        self._floor = floor
        self._settings = context.settings.voice
        self._names = [name for agent in agents for name in (agent.name, *agent.aliases)]
        self._utterances = Utterances(self._settings, self._names)
        self._lookahead = Lookahead(context, floor)
        self._retelling = Retelling(context)
        self._held_since: float | None = None
        self._pace = self._settings.words_per_second
        self._phrase_numbers = count(1)

    @property
    def idle(self) -> bool:
        return not (self.reply or self._utterances or self._retelling.waiting)

    @property
    def waits_for(self) -> WaitsFor:
        if any(each.awaits_verdict for each in self._utterances):
            return "verdict"
        return None if self._utterances.are_harmless else "people"

    @property
    def playing_seq(self) -> int | None:
        """The stored speech that is still being played, and so may yet be cut off."""
        return self.reply.fact.seq if self.reply and self.reply.fact else None

    @property
    def deadline(self) -> float | None:
        times = [
            *(each.due for each in self._utterances),
            *(each.began + self._settings.pause_after for each in self._utterances if each.over),
            None if self._held_since is None else self._held_since + self._settings.max_hold,
            self._reply_ends_at(),
        ]
        ahead = [at for at in times if at is not None and at > self._context.now]
        if (retelling := self._retelling.deadline) is not None:
            ahead.append(retelling)
        return min(ahead, default=None)

    def handle(self, signal: VoiceInput) -> Outputs:
        now = self._context.now
        if isinstance(signal, SpeechInput):
            yield from self._end_reply_if_over()
            yield from self._end_utterances()
            thinking = self._floor.draft is not None
            self._utterances.hear(signal, now, thinking=thinking, reply=self._playing, asked=self._asked())
            yield from self._judge_endings()
        elif isinstance(signal, Verdict):
            self._utterances.weigh(signal)
        elif isinstance(signal, Held):
            self._utterances.set_held(signal.is_held, now)
        elif isinstance(signal, Played):
            if self._playing:
                self._playing.playback.report(signal, now)
        elif isinstance(signal, LineOpened):
            self.lines.append(signal)
            yield from self._get_ready()
        elif isinstance(signal, LineClosed):
            self.lines.remove(signal.line)
            if not self.lines:
                self._context.aloud = False
                yield from self.close()

    def advance(self) -> Outputs:
        yield from self._end_reply_if_over()
        yield from self._end_utterances()
        yield from self._retelling.advance()
        held = self._people_have_floor()
        while True:
            yield from self._saying_delays(self._floor.advance(may_begin=not held and self.reply is None))
            if (held and not self._playing) or not self._floor.has_unread:
                break
            yield from self.aloud(self._floor.read())
            yield from self._end_reply_if_over()
        yield from self._pause(held and any(map(self._calls_for_pause, self._utterances)))
        yield from self._look_ahead()
        waiting = self.reply is not None or any(seat.inbox for seat in self._context.state.seats.values())
        self._retelling.set_lull(not waiting and not self._utterances)
        if not waiting or self._utterances.are_harmless:
            self._held_since = None
        elif self._held_since is None:
            self._held_since = self._context.now

    def close(self) -> Outputs:
        """Store what was heard and what was said, and hand the floor back."""
        yield from self._end_reply_if_over()
        if self._playing:
            yield from self.aloud(self._floor.read())
        if self._playing:
            yield from self._interrupt(self._playing, None)
        yield from self.aloud(self._floor.close())
        for utterance in self._utterances.take_ended(self._context.now, everything=True):
            yield from self._confirm(utterance)
        yield from self._retelling.release()
        yield from self._floor.prepare(None)
        if not self.lines:  # The room goes on in text, with any draft that was waiting.
            yield from self._floor.read()

    def _get_ready(self) -> Outputs:
        """Have the engine read the prompts that the first turn will need, while nobody is talking yet."""
        if not self._context.aloud:
            self._context.aloud = True
            if self._floor.draft is None:
                yield from map(Warm, self._context.state.seats)
        if self._is_judged:
            yield self._judge("", "", "")

    # People

    @property
    def _is_judged(self) -> bool:
        return any(line.judged for line in self.lines)

    @property
    def _is_eager(self) -> bool:
        return all(line.eager for line in self.lines)

    def _asked(self) -> str:
        """The question that an agent has just ended on, if any."""
        last = next(self._context.state.speech(), None)
        found = isinstance(last, Response) and _LAST_QUESTION.search(last.text[-130:])
        return found[0].strip() if found else ""

    def _judge_endings(self) -> Outputs:
        for each in self._utterances.take_unjudged(eager=self._is_eager) if self._is_judged else ():
            yield self._judge(each.speaker, each.shown or "", each.asked)

    def _judge(self, speaker: str, words: str, asked: str) -> JudgeEnding:
        request = ending_request(words, asked, self._context.room)
        return JudgeEnding(speaker, words, request, self._settings.ending_model)

    def _end_utterances(self) -> Outputs:
        for utterance in self._utterances:
            yield from self._yield_to(utterance)
        for utterance in self._utterances.take_ended(self._context.now):
            yield from self._yield_to(utterance)
            yield from self._confirm(utterance)

    def _yield_to(self, utterance: Utterance) -> Outputs:
        reply = self._playing
        if reply is None or utterance.over is not reply or not utterance.claims_floor:
            return
        # An answer that has not begun waits for other people to finish, or its asker would never get it.
        may_wait = self._can_pause and utterance.speaker != reply.draft.asker
        if not may_wait or reply.heard(self._context.now) or has_command(utterance.text):
            yield from self._interrupt(reply, utterance.speaker)

    def _confirm(self, utterance: Utterance) -> Outputs:
        if self._calls_off_draft(utterance):
            yield from self.aloud(self._floor.abandon())
        yield self._context.record(utterance.as_message(*self._context.stamp()))

    def _calls_off_draft(self, utterance: Utterance) -> bool:
        """Only the asker can call off a turn that is not being heard. Others may mean someone else."""
        draft = self._floor.draft
        if draft is None or draft.result or self._playing or utterance.speaker != draft.asker:
            return False
        return only_halts(utterance.text, self._names)

    def _people_have_floor(self) -> bool:
        """Until they have kept an agent waiting for `max_hold`."""
        since = self._held_since
        patient = since is None or self._context.now < since + self._settings.max_hold
        return patient and not self._utterances.are_harmless

    def _calls_for_pause(self, utterance: Utterance) -> bool:
        """A sound that has no words yet may be a cough, so the agent talks on through a short one."""
        now, reply = self._context.now, self._playing
        if reply is None or utterance.over is not reply or utterance.harmless:
            return False
        return now >= utterance.began + self._settings.pause_after or not reply.heard(now)

    def _look_ahead(self) -> Outputs:
        said = [each for each in self._utterances if each.claims_floor]
        if self._floor.draft or self.reply:
            yield from self._floor.prepare(None)
        elif said:
            yield from self._lookahead.foresee(said, eager=self._is_eager)
        elif not self._utterances:
            yield from self._floor.prepare(None)

    # The agent

    @property
    def _playing(self) -> Reply | None:
        return self.reply if self.reply and not self.reply.stopped else None

    @property
    def _can_pause(self) -> bool:
        return all(line.can_pause for line in self.lines)

    def aloud(self, move: Outputs) -> Outputs:
        """Pass on what the floor yields, and say aloud whatever speech is in it."""
        draft = self._floor.draft
        unsaid = draft.streamed if draft else ""
        outputs = list(self._saying_delays(move))
        yield from outputs
        text = "".join(output.text for output in outputs if isinstance(output, Delta))
        if draft and text and self.reply is None:
            self._begin_reply(draft)
            text = unsaid + text  # A line that opens in mid-reply gets it from the start.
        if self.reply and self.reply.draft is draft:
            self.reply.fact = next(
                (each for each in outputs if isinstance(each, Response | Delegation)), None
            )
            yield from self.reply.say(text, self._context)
            yield from self._end_reply_if_over()

    def _saying_delays(self, outputs: Outputs) -> Outputs:
        """Word that the model is down is no turn, but without it the asker would hear nothing at all."""
        for output in outputs:
            yield output
            if isinstance(output, Delayed):
                number = next(self._phrase_numbers)
                yield Phrase(output.room, output.at, agent=output.agent, phrase=number, text=output.text)

    def _begin_reply(self, draft: Draft) -> None:
        reported = any(line.reports_playback for line in self.lines)
        self.reply = Reply(draft, Playback(self._pace, reported=reported), self._phrase_numbers)
        for utterance in self._utterances:
            if utterance.harmless:
                utterance.run_into(self.reply)

    def _pause(self, paused: bool) -> Outputs:
        paused = paused and self._can_pause  # A line that cannot pause may have joined during one.
        if (reply := self._playing) and paused != reply.playback.paused:
            reply.playback.set_paused(paused, self._context.now)
            yield self._event(Pause if paused else Resume, reply)

    def _interrupt(self, reply: Reply, by: str | None) -> Outputs:
        reply.playback.set_paused(True, self._context.now)
        reply.stopped, reply.stopped_by = True, by
        yield self._event(Halt, reply)
        if reply.fact is None and not reply.draft.delegating:  # A question on its way still goes.
            yield from self.aloud(self._floor.close())
        yield from self._end_reply_if_over()

    def _reply_ends_at(self) -> float | None:
        reply = self._playing
        return reply.playback.ends_at(self._settings.playback_timeout) if reply and reply.fact else None

    def _end_reply_if_over(self) -> Outputs:
        reply, ends_at = self.reply, self._reply_ends_at()
        if reply and reply.fact and (reply.stopped or (ends_at is not None and ends_at <= self._context.now)):
            yield from self._pause(False)
            self.reply, self._pace = None, reply.playback.pace
            if cut := reply.interruption(self._context):
                yield self._context.record(cut)
            if result := reply.draft.result:
                self._retelling.note(result, cut)

    def _event(self, kind: type[Pause | Resume | Halt], reply: Reply) -> Pause | Resume | Halt:
        return kind(self._context.room, self._context.now, agent=reply.draft.agent)
