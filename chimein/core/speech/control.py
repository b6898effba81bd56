"""The floor of a room that has a voice line: it is shared with people, and a reply takes time to say."""

from collections.abc import Callable
from itertools import count

from chimein.core.draft import Draft
from chimein.core.events import Delegation, Delta, Halt, Message, Pause, Response, Resume
from chimein.core.floor import Floor
from chimein.core.inputs import LineClosed, LineOpened, Played, SpeechInput, TurnInput, VoiceInput
from chimein.core.ledger import Ledger
from chimein.core.speech.lookahead import Lookahead
from chimein.core.speech.overlap import has_command, only_halts
from chimein.core.speech.playback import Playback
from chimein.core.speech.reply import Reply
from chimein.core.speech.retelling import Retelling
from chimein.core.speech.utterances import Utterance, Utterances


class VoiceControl:
    """Stands between the core and its floor while a line is open.

    The model's output waits here, unread, for as long as people have the floor. That is what keeps a
    draft from being played, stored or delegated from before its turn is confirmed.
    """

    def __init__(self, ledger: Ledger, floor: Floor) -> None:
        self.lines: list[LineOpened] = []
        self.reply: Reply | None = None
        self._ledger = ledger
        self._floor = floor
        self._settings = ledger.settings.voice
        self._names = [name for seat in ledger.state.seats.values() for name in seat.names]
        self._utterances = Utterances(self._settings, self._names)
        self._lookahead = Lookahead(ledger, floor)
        self._retelling = Retelling(ledger)
        self._output: list[TurnInput] = []  # Bounded by a turn's token limit.
        self._held_since: float | None = None
        self._pace = self._settings.words_per_second
        self._phrase_numbers = count(1)
        floor.start = self._lookahead.start

    @property
    def idle(self) -> bool:
        return not (self.reply or self._utterances or self._retelling.waiting)

    @property
    def deadline(self) -> float | None:
        times = [
            *(each.due for each in self._utterances),
            *(each.began + self._settings.pause_after for each in self._utterances if each.over),
            None if self._held_since is None else self._held_since + self._settings.max_hold,
            self._reply_ends_at(),
        ]
        ahead = [at for at in times if at is not None and at > self._ledger.now]
        if (retelling := self._retelling.deadline) is not None:
            ahead.append(retelling)
        return min(ahead, default=None)

    def handle(self, signal: VoiceInput | TurnInput) -> None:
        now = self._ledger.now
        if isinstance(signal, SpeechInput):
            self._end_reply_if_over()
            self._end_utterances()
            self._utterances.hear(signal, now, thinking=self._floor.draft is not None, reply=self._playing)
        elif isinstance(signal, Played):
            if self._playing:
                self._playing.playback.report(signal, now)
        elif isinstance(signal, LineOpened):
            self.lines.append(signal)
        elif isinstance(signal, LineClosed):
            self.lines.remove(signal.line)
            if not self.lines:
                self.close()
        else:
            self._output.append(signal)

    def advance(self) -> None:
        self._end_reply_if_over()
        self._end_utterances()
        self._retelling.advance()
        held = self._people_have_floor()
        while True:
            self._floor.advance(may_begin=not held and self.reply is None)
            if (held and not self._playing) or not self._read_output():
                break
            self._end_reply_if_over()
        self._pause(held and any(map(self._calls_for_pause, self._utterances)))
        self._look_ahead()
        waiting = self.reply is not None or any(seat.inbox for seat in self._ledger.state.seats.values())
        self._retelling.set_lull(not waiting and not self._utterances)
        if not waiting or all(each.harmless for each in self._utterances):
            self._held_since = None
        elif self._held_since is None:
            self._held_since = self._ledger.now

    def close(self) -> None:
        """Store what was heard and what was said, and hand the floor back."""
        self._end_reply_if_over()
        if self._playing:
            self._read_output()
        if self._playing:
            self._interrupt(self._playing, None)
        self._drive(self._floor.close)
        for utterance in self._utterances.take_ended(self._ledger.now, everything=True):
            self._confirm(utterance)
        self._retelling.release()
        self._lookahead.drop()
        self._floor.start = None
        if not self.lines:  # The room goes on in text, with any draft that was waiting.
            for signal in self._output:
                self._floor.handle(signal)

    # People

    def _end_utterances(self) -> None:
        for utterance in self._utterances:
            self._yield_to(utterance)
        for utterance in self._utterances.take_ended(self._ledger.now):
            self._yield_to(utterance)
            self._confirm(utterance)

    def _yield_to(self, utterance: Utterance) -> None:
        reply = self._playing
        if reply is None or utterance.over is not reply or not utterance.claims_floor:
            return
        # An answer that has not begun waits for other people to finish, or its asker would never get it.
        may_wait = self._can_pause and utterance.speaker != reply.draft.batch.lead.speaker
        if not may_wait or reply.heard(self._ledger.now) or has_command(utterance.text):
            self._interrupt(reply, utterance.speaker)

    def _confirm(self, utterance: Utterance) -> None:
        if self._calls_off_draft(utterance):
            self._drive(self._floor.abandon)
        room, now, seq = self._ledger.stamp()
        id = f"speech-{seq}-{now:.3f}"  # The time keeps it apart from any id that a client has chosen.
        self._ledger.record(
            Message(room, now, seq, id=id, speaker=utterance.speaker, text=utterance.text, aloud=True)
        )

    def _calls_off_draft(self, utterance: Utterance) -> bool:
        """Only the asker can call off a turn that is not being heard. Others may mean someone else."""
        draft = self._floor.draft
        if draft is None or draft.result or self._playing or utterance.speaker != draft.batch.lead.speaker:
            return False
        return only_halts(utterance.text, self._names)

    def _people_have_floor(self) -> bool:
        """Until they have kept an agent waiting for `max_hold`."""
        since = self._held_since
        patient = since is None or self._ledger.now < since + self._settings.max_hold
        return patient and not all(each.harmless for each in self._utterances)

    def _calls_for_pause(self, utterance: Utterance) -> bool:
        """A sound that has no words yet may be a cough, so the agent talks on through a short one."""
        now, reply = self._ledger.now, self._playing
        if reply is None or utterance.over is not reply or utterance.harmless:
            return False
        return now >= utterance.began + self._settings.pause_after or not reply.heard(now)

    def _look_ahead(self) -> None:
        said = [each for each in self._utterances if each.claims_floor]
        if self._floor.draft or self.reply:
            self._lookahead.drop()
        elif said:
            self._lookahead.foresee(said, eager=all(line.eager for line in self.lines))
        elif not self._utterances:
            self._lookahead.drop()
        live = {work.turn for work in (self._lookahead.draft, self._floor.work) if work}
        self._output = [signal for signal in self._output if signal.turn in live]

    # The agent

    @property
    def _playing(self) -> Reply | None:
        return self.reply if self.reply and not self.reply.stopped else None

    @property
    def _can_pause(self) -> bool:
        return all(line.can_pause for line in self.lines)

    def _read_output(self) -> bool:
        """Give the floor what the model has written for its draft. Returns whether there was any."""
        turn = self._floor.work.turn if self._floor.work else None
        ready = [signal for signal in self._output if signal.turn == turn]
        self._output = [signal for signal in self._output if signal.turn != turn]
        for signal in ready:
            self._drive(self._floor.handle, signal)
        return bool(ready)

    def _drive(self, move: Callable[..., None], *arguments: TurnInput) -> None:
        """Make a move on the floor, and say aloud whatever speech comes of it."""
        draft, outbox = self._floor.draft, self._ledger.outbox
        before, unsaid = len(outbox), draft.streamed if draft else ""
        move(*arguments)
        text = "".join(output.text for output in outbox[before:] if isinstance(output, Delta))
        if draft and text and self.reply is None:
            self._begin_reply(draft)
            text = unsaid + text  # A line that opens in mid-reply gets it from the start.
        if self.reply and self.reply.draft is draft:
            facts = (output for output in outbox[before:] if isinstance(output, Response | Delegation))
            self.reply.fact = next(facts, None)
            self.reply.say(text, self._ledger)
            self._end_reply_if_over()

    def _begin_reply(self, draft: Draft) -> None:
        reported = any(line.reports_playback for line in self.lines)
        self.reply = Reply(draft, Playback(self._pace, reported=reported), self._phrase_numbers)
        for utterance in self._utterances:
            if utterance.harmless:
                utterance.run_into(self.reply)

    def _pause(self, paused: bool) -> None:
        paused = paused and self._can_pause  # A line that cannot pause may have joined during one.
        if (reply := self._playing) and paused != reply.playback.paused:
            reply.playback.set_paused(paused, self._ledger.now)
            self._tell(Pause if paused else Resume, reply)

    def _interrupt(self, reply: Reply, by: str | None) -> None:
        reply.playback.set_paused(True, self._ledger.now)
        reply.stopped, reply.stopped_by = True, by
        self._tell(Halt, reply)
        if reply.fact is None and not reply.draft.delegating:  # A question on its way still goes.
            self._drive(self._floor.close)
        self._end_reply_if_over()

    def _reply_ends_at(self) -> float | None:
        reply = self._playing
        return reply.playback.ends_at(self._settings.playback_timeout) if reply and reply.fact else None

    def _end_reply_if_over(self) -> None:
        reply, ends_at = self.reply, self._reply_ends_at()
        if reply and reply.fact and (reply.stopped or (ends_at is not None and ends_at <= self._ledger.now)):
            self._pause(False)
            self.reply, self._pace = None, reply.playback.pace
            if cut := reply.interruption(self._ledger):
                self._ledger.record(cut)
            if result := reply.draft.result:
                self._retelling.note(result, cut)

    def _tell(self, kind: type[Pause | Resume | Halt], reply: Reply) -> None:
        self._ledger.outbox.append(kind(self._ledger.room, self._ledger.now, agent=reply.agent))
