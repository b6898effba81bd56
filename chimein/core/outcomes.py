"""Recording how a turn ends. Each function yields the rest of the speech, and then the fact."""

from typing import Any

from chimein.core.attention import Attention, Batch
from chimein.core.commands import Outputs
from chimein.core.context import Context, Origins
from chimein.core.draft import Draft
from chimein.core.events import (
    Bulletin,
    Delegation,
    Delta,
    Error,
    Message,
    Response,
    Result,
    Silence,
    Timings,
    Trimmed,
)
from chimein.core.jobs import Jobs


def pass_over(context: Context, attention: Attention, batch: Batch) -> Silence:
    """A silence that needed no model."""
    cue, name = batch.lead.cue, attention.agent.name
    cause, p_speak = batch.lead.cause or cue.reasons[0], round(cue.p, 4)
    waited = _since(batch, context.now)
    return context.record(
        Silence(
            *context.stamp(),
            agent=name,
            upto=batch.upto,
            p_speak=p_speak,
            reasons=cue.reasons,
            cause=cause,
            timings=Timings(waited, None, waited),
        )
    )


def delta(context: Context, draft: Draft, speech: str) -> Delta:
    if draft.first_word_at is None:
        draft.first_word_at = context.now
    return Delta(context.room, context.now, agent=draft.agent, text=speech)


def keep_silent(context: Context, draft: Draft, cause: str, *, by_model: bool) -> Outputs:
    yield from _before_decision(context, draft, "")
    yield context.record(
        Silence(*context.stamp(), **_shared_fields(context, draft), cause=cause, by_model=by_model)
    )


def respond(context: Context, draft: Draft, text: str, **details: Any) -> Outputs:
    yield from _before_decision(context, draft, text)
    fields = _shared_fields(context, draft) | _answered(draft) | details
    if isinstance(lead := draft.batch.lead.fact, Bulletin):
        fields["notice"] = lead.seq
    yield context.record(Response(*context.stamp(), **fields, text=text), origins(context, draft.batch))


def delegate(context: Context, jobs: Jobs, draft: Draft, to: str | None, question: str) -> Outputs:
    yield from _before_decision(context, draft, draft.note)
    result, stamp, lead = draft.result, context.stamp(), draft.batch.lead
    job = Delegation(
        *stamp,
        **_shared_fields(context, draft) | _answered(draft),
        text=draft.note,
        question=question,
        to=to,
        job=f"job-{stamp[2]}",
        depth=result.depth + 1 if result else 1,
        for_bot=result.for_bot if result else lead.from_machine or isinstance(lead.fact, Bulletin),
        metadata=getattr(lead.fact, "metadata", {}),
    )
    yield from jobs.start(job, origins(context, draft.batch))


def error(
    context: Context, attention: Attention, batch: Batch, text: str, *, tells_asker: bool = True
) -> Error:
    lead = batch.lead
    is_bot = lead.fact.for_bot if isinstance(lead.fact, Result) else lead.from_machine
    asker = lead.speaker if lead.cue.direct and tells_asker and not is_bot else ""
    return context.record(
        Error(*context.stamp(), text=text, agent=attention.agent.name, upto=batch.upto, asker=asker)
    )


def origins(context: Context, batch: Batch) -> Origins:
    facts = [item.fact for item in batch.items]
    direct = frozenset(fact.seq for fact in facts if isinstance(fact, Message | Bulletin))
    return direct.union(*[context.origins.get(fact.seq, ()) for fact in facts])


def _before_decision(context: Context, draft: Draft, speech: str) -> Outputs:
    if draft.hidden_upto > context.state.hidden_upto:
        cause = "the prompt was too long for the model"
        yield context.record(Trimmed(*context.stamp(), upto=draft.hidden_upto, cause=cause))
    if rest := speech[len(draft.streamed) :]:
        yield delta(context, draft, rest)


def _since(batch: Batch, moment: float) -> float:
    return round(max(moment - batch.lead.fact.at, 0.0), 4)


def _shared_fields(context: Context, draft: Draft) -> dict[str, Any]:
    cue = draft.batch.lead.cue
    scored = () if draft.p_model is None else (f"the model gave speaking {draft.p_model:.0%}",)
    first_word = None if draft.first_word_at is None else _since(draft.batch, draft.first_word_at)
    return {
        "agent": draft.agent,
        "upto": draft.batch.upto,
        "p_speak": round(cue.p, 4),
        "reasons": cue.reasons + scored,
        "tokens": draft.tokens,
        "timings": Timings(
            _since(draft.batch, draft.started_at), first_word, _since(draft.batch, context.now)
        ),
    }


def _answered(draft: Draft) -> dict[str, Any]:
    ids = tuple(item.fact.id for item in draft.batch.asked if isinstance(item.fact, Message))
    answers = draft.result.answers if draft.result else tuple(dict.fromkeys(ids))
    return {"asker": draft.asker, "user": draft.batch.lead.user, "answers": answers}
