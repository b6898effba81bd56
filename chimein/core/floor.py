"""Turns. One agent holds the floor at a time, and each turn ends in one recorded outcome."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from chimein.actions import RESPONSE, Action, ActionKind
from chimein.core import prompt
from chimein.core.commands import Route, Stop, Think
from chimein.core.draft import Draft
from chimein.core.events import Delegation, Delta, Error, Quiet, Reasoning, Response, Result, Silence
from chimein.core.inputs import Failed, Finished, Generated, Routed, Scored, TurnInput
from chimein.core.jobs import Jobs
from chimein.core.ledger import Ledger
from chimein.core.policy import AskModel
from chimein.core.seat import TOLD_TO_STOP, Batch, Seat
from chimein.engines.base import Request
from chimein.prompts.escaping import clip, defuse_markers, quote


class Floor:
    def __init__(self, ledger: Ledger, jobs: Jobs) -> None:
        self.draft: Draft | None = None
        self.start: Callable[[Think], Think] | None = None
        """If set, it starts each turn, and may give back the same work already under way."""
        self._ledger = ledger
        self._jobs = jobs
        self._turns = 0

    @property
    def work(self) -> Think | Route | None:
        return self.draft.work if self.draft else None

    def advance(self, *, may_begin: bool = True) -> None:
        """Settle the silences, drop a draft that is out of date, and give a free floor to an agent."""
        draft = self.draft
        waiting = [
            (seat, batch)
            for seat in self._ledger.state.seats.values()
            if (draft is None or seat is not draft.seat) and (batch := self._wanted_batch(seat))
        ]
        if not may_begin:
            return
        if draft is None and waiting:
            self._begin(*min(waiting, key=precedence))
        elif (
            draft
            and self._may_restart(draft)
            and (batch := self._next_batch(draft.seat))
            and batch.upto > draft.batch.upto
        ):
            self._release(draft)
            self._begin(draft.seat, batch, restarts=draft.restarts + 1)

    def handle(self, signal: TurnInput) -> None:
        draft = self.draft
        if draft is None or draft.work.turn != signal.turn:
            return  # Cancelling can lose the race, so inputs from old turns still arrive.
        match signal:
            case Scored():
                draft.p_model = signal.p_speak
            case Generated(reasoning=True):
                draft.reasoned = True
                self._send(Reasoning, draft.seat, signal.text)
            case Generated():
                self._send(Delta, draft.seat, draft.feed(signal.text))
                if draft.parser.settled is False:
                    self._finish(draft, complete=True)
            case Finished():
                self._finish(draft, complete=signal.complete)
            case Failed(overflow=True) if not draft.streamed and isinstance(draft.work, Think):
                self._shorten(draft, signal.error)
            case Failed():
                self._fail(draft, signal.error)
            case Routed():
                self._delegate(draft, signal.to)

    def close(self) -> None:
        """Keep what people have heard of a reply. One that had not begun is given after reopening."""
        if (draft := self.draft) and draft.streamed:
            self._respond(draft, draft.streamed, cut=True)
            if draft.delegating:  # The note has promised an answer.
                self._report(draft.seat, "The turn was cut off before its job could start.", draft.batch.upto)

    def abandon(self) -> None:
        """End the turn where it is, because someone has told the agent to stop."""
        if (draft := self.draft) and draft.streamed:
            self._respond(draft, draft.streamed, cut=True)
        elif draft:
            self._ledger.record(
                Silence(*self._ledger.stamp(), **self._conclude(draft, ""), cause=TOLD_TO_STOP)
            )

    def plan(self, seat: Seat, batch: Batch, skipped: int = 0, insist: bool = False) -> Think:
        """What the model is asked in a turn."""
        state, verdict = self._ledger.state, batch.lead.verdict
        lines = [*seat.lines, *[item.line for item in batch.items]][skipped:] + [prompt.INSIST] * insist
        start, needs = ("", verdict.needs) if isinstance(verdict, AskModel) else (RESPONSE, None)
        self._turns += 1
        return Think(
            self._turns, self.request(seat, lines, state.memory, state.summarised_upto, start), needs
        )

    def request(
        self, seat: Seat, lines: list[prompt.Line], memory: Sequence[str], cut: int, start: str = ""
    ) -> Request:
        agent = seat.agent
        if not memory:  # Where older lines were dropped: many templates refuse to begin with the assistant.
            lines = list(dropwhile(lambda line: line.role == "assistant", lines))
        return Request(
            seat.prompter.messages((*memory, *self._ledger.state.standing(cut)), lines),
            # Each summary starts a new cache, which can be filled while the old one still serves.
            key=f"{self._ledger.room}\n{agent.name}\n{cut}",
            start=start,
            max_tokens=agent.max_tokens,
            temperature=agent.temperature,
            thinking=agent.thinking,
        )

    # Starting a turn

    def _next_batch(self, seat: Seat) -> Batch | None:
        if self._ledger.state.agent_run >= self._ledger.settings.max_agent_run:
            for item in seat.inbox:
                if item.from_machine:
                    seat.dismiss(item, "too many turns between agents")
        while True:
            try:
                return seat.next_batch()
            except Exception as error:  # The user's policy raised, and that item now counts as unwanted.
                self._report(seat, f"The policy failed: {error!r}", seat.cursor or 0)

    def _wanted_batch(self, seat: Seat) -> Batch | None:
        """The seat's next batch if it needs the model. Otherwise its silence is recorded here."""
        batch = self._next_batch(seat) if seat.inbox else None
        if batch is None or batch.lead.verdict is not False:
            return batch
        cause = batch.lead.cause or batch.lead.cue.reasons[0]
        self._ledger.record(Silence(*self._ledger.stamp(), **_decision(seat, batch), cause=cause))
        return None

    def _may_restart(self, draft: Draft) -> bool:
        return (
            len(draft.seat.inbox) > len(draft.batch.items)
            and not draft.streamed
            and isinstance(draft.work, Think)
            and draft.restarts < self._ledger.settings.max_restarts
        )

    def _begin(
        self, seat: Seat, batch: Batch, *, restarts: int = 0, skipped: int = 0, insist: bool = False
    ) -> None:
        think = self.plan(seat, batch, skipped, insist)
        if self.start:
            think = self.start(think)
        else:
            self._ledger.outbox.append(think)
        self.draft = Draft(seat, batch, think, restarts, skipped, insist)

    def _shorten(self, draft: Draft, error: str) -> None:
        """Try again without the older half of what comes before the question."""
        before_lead = len(draft.seat.lines) + draft.batch.items.index(draft.batch.lead)
        if draft.skipped_lines >= before_lead:
            self._fail(draft, f"The message is too long for the model. {error}")
            return
        skipped = (draft.skipped_lines + before_lead + 1) // 2
        self._release(draft)
        self._begin(draft.seat, draft.batch, restarts=draft.restarts, skipped=skipped, insist=draft.insisted)

    # Ending a turn

    def _finish(self, draft: Draft, *, complete: bool) -> None:
        action = draft.action = draft.parser.finish()
        if not complete and not action.text:
            doing = "while it was still thinking" if draft.reasoned else "before it said anything"
            self._fail(draft, f"The model ran out of tokens {doing}.")
        elif action.action is ActionKind.DELEGATE:
            self._consider_delegating(draft, action, complete)
        elif not action.text and draft.must_answer:
            self._insist(draft, "gave an empty reply" if action.spoke else "would not answer")
        elif not action.spoke:
            self._keep_silent(
                draft, "the model chose silence" if action.raw.strip() else "the model wrote nothing"
            )
        elif draft.is_repeat(action.text):
            self._keep_silent(draft, "it would only repeat itself")
        elif not draft.tells_result(action.text):
            self._read_out(draft)
        else:
            self._respond(draft, action.text, cut=not complete)

    def _insist(self, draft: Draft, problem: str) -> None:
        """Chat servers and reasoning models cannot be forced to speak, so they are asked once more."""
        if draft.result and draft.result.outcome != "declined":
            self._read_out(draft)
        elif draft.insisted:
            self._fail(draft, f"{draft.seat.agent.name} was asked, but the model {problem}.")
        else:
            self._release(draft)
            self._begin(
                draft.seat, draft.batch, restarts=draft.restarts, skipped=draft.skipped_lines, insist=True
            )

    def _consider_delegating(self, draft: Draft, action: Action, complete: bool) -> None:
        agent, result, lead = draft.seat.agent, draft.result, draft.batch.lead.fact
        # The question goes into the agent's own line, where a person's markers would count as its own.
        asked = result.question if result else "" if isinstance(lead, Quiet) else quote(lead.text)
        question, note = action.delegated_question or asked, action.text
        if result and result.outcome != "declined" and not (note and draft.tells_result(note)):
            note = _in_own_words(result)  # The result in hand is told before the next is sought.
        if not complete:
            self._fail(draft, "The model ran out of tokens in the middle of a delegation.")
        elif result and (question == result.question or result.depth >= self._ledger.settings.max_depth):
            self._read_out(draft)
        elif self._jobs.join(agent.name, draft.batch.lead.speaker, question, draft.batch.origins):
            self._respond(draft, note)
        else:
            draft.action = replace(action, text=note, delegated_question=question)
            delegates = list(agent.delegates_by_name.values())
            if len(delegates) > 1 or any(delegate.side_effects for delegate in delegates):
                self._ledger.outbox.append(Stop(draft.work))
                self._turns += 1
                draft.work = Route(self._turns, agent, question)
                self._ledger.outbox.append(draft.work)
            else:
                self._delegate(draft, delegates[0].name if delegates else None)

    def _delegate(self, draft: Draft, to: str | None) -> None:
        assert draft.action is not None
        fields = self._conclude(draft, draft.action.text)
        stamp = self._ledger.stamp()
        delegation = Delegation(
            *stamp,
            **fields,
            text=draft.action.text,
            question=draft.action.delegated_question or "",
            to=to,
            job=f"job-{stamp[2]}",
            asker=draft.batch.lead.speaker,
            depth=draft.result.depth + 1 if draft.result else 1,
        )
        self._jobs.start(delegation, draft.batch.origins)

    def _respond(self, draft: Draft, text: str, *, cut: bool = False) -> None:
        fields = self._conclude(draft, text)
        self._ledger.record(
            Response(*self._ledger.stamp(), **fields, text=text, cut=cut), draft.batch.origins
        )

    def _keep_silent(self, draft: Draft, cause: str) -> None:
        fields = self._conclude(draft, "")
        self._ledger.record(Silence(*self._ledger.stamp(), **fields, cause=cause, by_model=True))

    def _read_out(self, draft: Draft) -> None:
        """The model has failed to pass a result on, so people get the delegate's own words."""
        assert draft.result is not None
        self._respond(draft, f"{draft.streamed} {_in_own_words(draft.result)}".strip())

    def _fail(self, draft: Draft, error: str) -> None:
        draft.skipped_lines = 0  # Forgetting them did not help.
        if draft.result and draft.result.outcome != "declined":
            self._read_out(draft)
        elif draft.streamed:
            self._respond(draft, draft.streamed, cut=True)
        else:
            self._release(draft)
        self._report(draft.seat, error, draft.batch.upto)

    def _report(self, seat: Seat, error: str, upto: int) -> None:
        self._ledger.record(Error(*self._ledger.stamp(), text=error, agent=seat.agent.name, upto=upto))

    def _conclude(self, draft: Draft, speech: str) -> dict[str, Any]:
        """Stream the rest of the speech, free the floor, and give the fields that all decisions share."""
        self._send(Delta, draft.seat, speech[len(draft.streamed) :])
        self._release(draft)
        del draft.seat.lines[: draft.skipped_lines]
        fields = _decision(draft.seat, draft.batch)
        if draft.p_model is not None:
            fields["reasons"] += (f"the model gave speaking {draft.p_model:.0%}",)
        return fields

    def _release(self, draft: Draft) -> None:
        self._ledger.outbox.append(Stop(draft.work))
        self.draft = None

    def _send(self, kind: type[Delta | Reasoning], seat: Seat, text: str) -> None:
        if text:
            self._ledger.outbox.append(
                kind(self._ledger.room, self._ledger.now, agent=seat.agent.name, text=text)
            )


def precedence(waiting: tuple[Seat, Batch]) -> tuple[int, bool, float]:
    """The oldest item goes first. For one item, the agent that was addressed, and then the keenest."""
    seat, batch = waiting
    return batch.lead.fact.seq, not batch.lead.cue.direct, -batch.lead.cue.p - seat.talkativeness


def _in_own_words(result: Result) -> str:
    text = clip(prompt.told_plainly(result), prompt.MAX_RESULT_CHARACTERS)
    return defuse_markers(text).strip() or f"{result.to} gave no answer."


def _decision(seat: Seat, batch: Batch) -> dict[str, Any]:
    cue = batch.lead.cue
    return {"agent": seat.agent.name, "upto": batch.upto, "p_speak": round(cue.p, 4), "reasons": cue.reasons}
