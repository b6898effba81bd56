"""Turns. One agent holds the floor at a time, and each turn ends in one recorded outcome."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from chimein.actions import Action, ActionKind
from chimein.agents.replies import asks_again
from chimein.core import outcomes
from chimein.core.attention import Attention, Batch
from chimein.core.commands import Adopt, LogFault, Outputs, Review, Route, Stop, Think
from chimein.core.context import Context
from chimein.core.cues.consent import Consent
from chimein.core.cues.reader import REFUSED, TOLD_TO_STOP
from chimein.core.draft import Draft
from chimein.core.events import Announcement, Bulletin, Message, Prompt, Reasoning, Result, Speech
from chimein.core.inputs import (
    Failed,
    Finished,
    Generated,
    Passed,
    Prompted,
    Reviewed,
    Routed,
    Scored,
    Spent,
    TurnInput,
    Unavailable,
)
from chimein.core.jobs import Jobs
from chimein.core.planning import Planner
from chimein.core.speech.matching import same_turn
from chimein.core.waiting import Waiting
from chimein.errors import cause_of
from chimein.prompts.escaping import quote

NOT_DONE = "OK, I have not done that."
ASK_AGAIN = "If you want something different, ask me again in full."
UNREADABLE = "The message could not be read."
NO_LONGER_WAITING = "the action is no longer waiting"
BLOCKED = "the review blocked the reply"


class Floor:
    """`advance` starts turns, `receive` queues what the model sends, and `read` acts on that. In text these
    follow each other at once. On a voice line, reading waits until people have finished talking."""

    def __init__(self, context: Context, jobs: Jobs, attentions: Sequence[Attention]) -> None:
        self.draft: Draft | None = None
        self.prepared: Think | None = None
        """A turn started before its question has ended. It is adopted if the real turn asks the same."""
        self._turns = count(1)
        self.waiting = Waiting(context, self._turns)
        self.planners = {each.agent.name: Planner(context, each) for each in attentions}
        self._context = context
        self._jobs = jobs
        self._attentions = attentions
        self._unread: list[TurnInput] = []  # Bounded by a turn's token limit.

    @property
    def has_unread(self) -> bool:
        draft = self.draft
        if draft is None or draft.work is None:
            return draft is not None
        return any(sent.turn == draft.work.turn for sent in self._unread)

    def advance(self, *, may_begin: bool = True) -> Outputs:
        """Record the silences, drop a draft that is out of date, and give a free floor to an agent."""
        draft, state, settled_at = self.draft, self._context.state, None
        free = [each for each in self._attentions if draft is None or each is not draft.attention]
        # Each fact may change what another agent makes of its inbox.
        while settled_at != state.seq:
            settled_at = state.seq
            for attention in free:
                if attention.seat.inbox:
                    yield from self._settle_without_turn(attention)
                    yield from self.waiting.review(attention)
        if not may_begin:
            return
        if draft is None:
            if ready := [(each, batch) for each in free if each.seat.inbox and (batch := each.next_batch())]:
                yield from self._begin(Draft(*min(ready, key=_precedence), started_at=self._context.now))
        elif batch := self._newer_batch(draft):
            yield from self._release()
            yield from self._begin(draft.afresh(batch=batch, restarts=draft.restarts + 1))

    def receive(self, sent: TurnInput) -> None:
        """Cancelling can lose the race, so inputs from old turns still arrive."""
        if any(work and work.turn == sent.turn for work in (self.draft and self.draft.work, self.prepared)):
            self._unread.append(sent)

    def read(self) -> Outputs:
        if (draft := self.draft) is None:
            return
        if draft.work is None:
            yield from self._respond(draft, draft.words, by_model=False, asks_about=draft.asks_about)
            return
        work, unread = draft.work, self._unread
        self._unread = [sent for sent in unread if sent.turn != work.turn]
        for sent in unread:
            if self.draft is draft and sent.turn == draft.work.turn:
                yield from self._act_on(draft, sent)
        if draft.fault:
            yield LogFault(draft.fault)

    def close(self) -> Outputs:
        """Keep what people have heard of a reply. One that had not begun is given after reopening."""
        if (draft := self.draft) and draft.streamed:
            yield from self._respond(draft, draft.streamed, cut=True)
            if draft.delegating:  # The note has promised an answer.
                text = "The turn was cut off before its job could start."
                yield outcomes.error(self._context, draft.attention, draft.batch, text)

    def abandon(self) -> Outputs:
        """End the turn where it is, because its asker has told the agent to stop."""
        if (draft := self.draft) and draft.streamed:
            yield from self._respond(draft, draft.streamed, cut=True)
        elif draft:
            yield from self._keep_silent(draft, TOLD_TO_STOP, by_model=False)

    def message_changed(self, id: str, *, deleted: bool) -> Outputs:
        """Drop a draft that rests on the old text. What people have heard of it is kept."""
        yield from self.prepare(None)
        if (draft := self.draft) is None:
            return
        facts = [item.fact for item in draft.batch.items]
        is_about_it = any(id in (getattr(each, "id", None), *getattr(each, "answers", ())) for each in facts)
        if draft.streamed:
            if deleted and is_about_it:
                yield from self._respond(draft, draft.streamed, cut=True)
        elif is_about_it or (deleted and not draft.batch.lead.consent):
            yield from self._release()

    def preview(self, messages: Sequence[Message]) -> tuple[Think, bool] | None:
        """The turn that these messages would start, and whether it would need the model."""
        turns = [(each, batch) for each in self._attentions if (batch := each.preview(messages))]
        attention, batch = min(turns, key=lambda turn: (turn[1].lead.verdict is False, _precedence(turn)))
        if batch.lead.needs_own_turn:
            return None
        think = self.planners[attention.agent.name].think(next(self._turns), batch)
        return think, batch.lead.verdict is not False

    def prepare(self, think: Think | None) -> Outputs:
        """Start a turn from `preview` ahead of time, in place of any other."""
        if (old := self.prepared) is not None:
            self._unread = [sent for sent in self._unread if sent.turn != old.turn]
            yield Stop(old)
        self.prepared = think and replace(think, tentative=True)
        if self.prepared:
            yield self.prepared

    # Starting a turn

    def _settle_without_turn(self, attention: Attention) -> Outputs:
        """Deal with whatever at the front of the inbox needs neither the model nor speech."""
        context = self._context
        while attention.seat.inbox and (batch := attention.next_batch()):
            lead, request = batch.lead, batch.lead.request
            if lead.fault:
                yield from self._contain(attention, batch, lead.fault)
            elif request and context.state.status(request.job).request != request:
                lead.dismiss(NO_LONGER_WAITING)
                yield outcomes.pass_over(context, attention, batch)
            elif request and lead.answer in (Consent.NO, Consent.CHANGED):
                text = NOT_DONE if lead.answer is Consent.NO else f"{NOT_DONE} {ASK_AGAIN}"
                lead.dismiss(REFUSED)
                self._jobs.add_origins(request.job, outcomes.origins(context, batch))
                yield outcomes.pass_over(context, attention, batch)
                yield from self._jobs.end(request.job, "cancelled", text)
            elif lead.verdict is False:
                yield outcomes.pass_over(context, attention, batch)
            else:
                return

    def _newer_batch(self, draft: Draft) -> Batch | None:
        """What the draft should answer instead, if its asker has added something and nobody has heard it."""
        may_restart = isinstance(draft.work, Think) and draft.restarts < self._context.settings.max_restarts
        if not may_restart or draft.streamed or len(draft.attention.seat.inbox) <= len(draft.batch.items):
            return None
        batch = draft.attention.next_batch()
        is_newer = (
            batch and batch.upto > draft.batch.upto and batch.lead.verdict and not batch.lead.needs_own_turn
        )
        return batch if is_newer else None

    def _begin(self, draft: Draft) -> Outputs:
        """Give a draft the floor, with either the words to say or the work that will write them."""
        lead, planner, is_paused = draft.batch.lead, self.planners[draft.agent], self.waiting.paused
        if (request := lead.request) and lead.answer is Consent.YES:
            yield from self._jobs.approve(
                request.job, lead.user or lead.speaker, outcomes.origins(self._context, draft.batch)
            )
            draft.words = draft.attention.agent.note
        elif request and lead.answer is Consent.NOT_ALLOWED:
            draft.words = planner.naming_approvers(request, lead.speaker)
        elif request:
            draft.words, draft.asks_about = planner.asking_approval(request), request.job
        elif isinstance(lead.fact, Announcement):
            draft.words = lead.fact.text
        elif draft.result and planner.needs_no_model(draft.result):
            draft.words = planner.in_own_words(draft.result)
        elif is_paused and draft.news:
            draft.words = planner.in_own_words(draft.news)
        elif is_paused:
            return
        else:
            try:
                draft.work = think = planner.think(
                    next(self._turns), draft.batch, draft.hidden_upto, draft.insisted
                )
            except Exception as fault:
                yield from self._contain(draft.attention, draft.batch, fault)
                return
            if self.prepared and same_turn(self.prepared, think):
                draft.work, self.prepared = self.prepared, None
                yield Adopt(draft.work)
            else:
                yield from self.prepare(None)
                yield think
        self.draft = draft

    def _contain(self, attention: Attention, batch: Batch, fault: Exception) -> Outputs:
        """An exception costs the one turn."""
        yield LogFault(fault)
        text = f"{batch.lead.cause or UNREADABLE} {cause_of(fault)}"
        yield outcomes.error(self._context, attention, batch, text)

    def _again(self, draft: Draft, hidden_upto: int, *, insisted: bool) -> Outputs:
        yield from self._release()
        yield from self._begin(draft.afresh(hidden_upto=hidden_upto, insisted=insisted))

    # Ending a turn

    def _act_on(self, draft: Draft, sent: TurnInput) -> Outputs:
        context = self._context
        if not isinstance(sent, Unavailable | Spent | Prompted | Reviewed):
            self.waiting.model_answered()
        match sent:
            case Scored():
                draft.p_model = sent.p_speak
            case Generated(reasoning=True):
                draft.reasoned = True
                if not draft.is_reviewed:  # The reply is often rehearsed in it.
                    yield Reasoning(context.room, context.now, agent=draft.agent, text=sent.text)
            case Spent():
                draft.tokens += sent.tokens
            case Prompted():
                yield Prompt(
                    context.room, context.now, agent=draft.agent, messages=sent.messages, text=sent.text
                )
            case Reviewed() if sent.error:
                yield from self._release()
                yield outcomes.error(context, draft.attention, draft.batch, sent.error, tells_asker=False)
            case Reviewed() if draft.once_reviewed:
                yield from draft.once_reviewed(sent.text)
            case Generated():
                if speech := draft.feed(sent.text):
                    yield outcomes.delta(context, draft, speech)
                if draft.is_over:
                    yield from self._finish(draft, complete=True)
            case Finished():
                yield from self._finish(draft, complete=sent.complete)
            case Passed():
                yield from self._keep_silent(draft, sent.cause, by_model=draft.attention.by_markers)
            case Routed():
                if isinstance(draft.work, Think):
                    agent = draft.attention.agent
                    delegate = agent.delegates_by_name[sent.to or ""]
                    starts_now = delegate.serves(draft.batch.lead.user) and not delegate.needs_approval
                    draft.note = agent.note if starts_now else ""
                yield from self._delegate(draft, sent.to, sent.question)
            case Unavailable() if self._can_wait(draft):
                self.waiting.model_failed(sent)
                yield from self._release()
            case Failed(overflow=True) if not draft.streamed and isinstance(draft.work, Think):
                yield from self._shorten(draft, sent.error)
            case Failed() | Unavailable():
                yield from self._fail(draft, sent.error)

    def _can_wait(self, draft: Draft) -> bool:
        is_owed = isinstance(draft.batch.lead.fact, Speech | Result | Bulletin)  # Unlike a check-in.
        return self._context.settings.waits_for_model and is_owed and not draft.streamed

    def _shorten(self, draft: Draft, error: str) -> Outputs:
        """Try again without the older half of what comes before the question."""
        state = self._context.state
        hidden = max(draft.hidden_upto, state.hidden_upto)
        if before := [seq for seq in state.recent if hidden < seq < draft.batch.lead.fact.seq]:
            yield from self._again(draft, before[(len(before) - 1) // 2], insisted=draft.insisted)
        else:
            yield from self._fail(draft, f"The message is too long for the model. {error}")

    def _finish(self, draft: Draft, *, complete: bool) -> Outputs:
        action = draft.finish()
        if not complete and not action.text and not draft.tidier.dropped_because:
            doing = "while it was still thinking" if draft.reasoned else "before it said anything"
            yield from self._fail(draft, f"The model ran out of tokens {doing}.")
        elif action.action is ActionKind.DELEGATE and (
            draft.attention.by_markers or not (draft.result or draft.notice)
        ):
            yield from self._consider_delegating(draft, action, complete)
        elif not action.text and draft.must_answer:
            yield from self._insist(draft, "gave an empty reply" if action.spoke else "would not answer")
        elif not action.text:
            cause = (
                "the model wrote nothing"
                if action.spoke or not action.raw.strip()
                else "the model chose silence"
            )
            yield from self._keep_silent(draft, draft.tidier.dropped_because or cause, by_model=True)
        elif not draft.tells_news(action.text):
            yield from self._read_out(draft)
        else:
            yield from self._respond(draft, draft.naming_everyone(action.text), cut=not complete)

    def _insist(self, draft: Draft, problem: str) -> Outputs:
        """A model cannot always be forced to speak, so it is asked once more."""
        if draft.news:
            yield from self._read_out(draft)
        elif draft.insisted:
            yield from self._fail(draft, f"{draft.agent} was asked, but the model {problem}.")
        else:
            yield from self._again(draft, draft.hidden_upto, insisted=True)

    def _consider_delegating(self, draft: Draft, action: Action, complete: bool) -> Outputs:
        """The model has written a delegation's marker."""
        agent, result, lead = draft.attention.agent, draft.result, draft.batch.lead.fact
        # The question goes into the agent's own line, where a person's markers would count as its own.
        asked = result.question if result else quote(lead.text) if isinstance(lead, Speech | Bulletin) else ""
        question, draft.note = action.delegated_question or asked, action.text
        if result and result.is_news and not (draft.note and draft.tells_news(draft.note)):
            # The result in hand is told before the next is sought.
            draft.note = self.planners[draft.agent].in_own_words(result)
        if not complete:
            yield from self._fail(draft, "The model ran out of tokens in the middle of a delegation.")
        elif result and (
            result.depth >= self._context.settings.max_depth
            or asks_again(question, result.question, result.text)
        ):
            yield from self._read_out(draft)
        elif agent.needs_router:
            assert draft.work is not None
            yield Stop(draft.work)
            draft.work = Route(next(self._turns), agent, question)
            yield draft.work
        else:
            yield from self._delegate(draft, next(iter(agent.delegates_by_name), None), question)

    def _delegate(self, draft: Draft, to: str | None, question: str) -> Outputs:
        """A note that the review blocks is left unsaid, and the job still runs."""
        context, jobs, attention = self._context, self._jobs, draft.attention

        def hand_over(note: str) -> Outputs:
            yield from self._release()
            if job := jobs.shareable(draft.agent, draft.batch.lead.person, question):
                jobs.add_origins(job, outcomes.origins(context, draft.batch))
                yield from outcomes.respond(context, draft, note, joins=job, by_model=attention.by_markers)
            else:
                draft.note = note
                yield from outcomes.delegate(context, jobs, draft, to, question)

        joins = jobs.shareable(draft.agent, draft.batch.lead.person, question)
        return self._once_reviewed(draft, draft.note or (attention.agent.note if joins else ""), hand_over)

    def _read_out(self, draft: Draft, error: str = "") -> Outputs:
        """The model has failed to pass a result or a notice on, so people get its own words."""
        news = draft.result or draft.notice
        assert news is not None
        words = self.planners[draft.agent].in_own_words(news)
        yield from self._respond(draft, f"{draft.streamed} {words}".strip(), error, by_model=False)

    def _fail(self, draft: Draft, error: str) -> Outputs:
        draft.hidden_upto = 0  # Leaving those lines out did not help.
        if draft.news:
            yield from self._read_out(draft, error)
        elif draft.streamed:
            yield from self._respond(draft, draft.streamed, error, cut=True)
        else:
            yield from self._release()
            yield outcomes.error(self._context, draft.attention, draft.batch, error)

    def _respond(self, draft: Draft, text: str, error: str = "", **details: Any) -> Outputs:
        """`error` is what went wrong on the way to these words."""

        def say(passed: str) -> Outputs:
            if text and not passed:
                yield from self._keep_silent(draft, BLOCKED, by_model=False)
            else:
                yield from self._release()
                yield from outcomes.respond(self._context, draft, passed, **details)
            if error:
                yield outcomes.error(self._context, draft.attention, draft.batch, error, tells_asker=False)

        return self._once_reviewed(draft, text, say)

    def _once_reviewed(self, draft: Draft, text: str, then: Callable[[str], Outputs]) -> Outputs:
        """Every word that a turn says passes through here, or has streamed because there is no reviewer."""
        if not (text and draft.is_reviewed):
            yield from then(text)
            return
        yield from self._release()
        draft.work, draft.once_reviewed = Review(next(self._turns), draft.attention.agent, text), then
        self.draft = draft
        yield draft.work

    def _keep_silent(self, draft: Draft, cause: str, *, by_model: bool) -> Outputs:
        yield from self._release()
        yield from outcomes.keep_silent(self._context, draft, cause, by_model=by_model)

    def _release(self) -> Outputs:
        work, self.draft = self.draft and self.draft.work, None
        if work:
            self._unread = [sent for sent in self._unread if sent.turn != work.turn]
            yield Stop(work)


def _precedence(turn: tuple[Attention, Batch]) -> tuple[int, bool, float]:
    """The oldest item goes first. For one item, the agent that was addressed, and then the keenest."""
    attention, batch = turn
    return batch.lead.fact.seq, not batch.lead.cue.direct, -batch.lead.cue.p - attention.talkativeness
