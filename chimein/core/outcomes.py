"""Recording how a turn ends. Each function yields the rest of the speech, and then the fact."""

from typing import Any

from chimein.core.attention import Attention, Batch
from chimein.core.commands import Outputs
from chimein.core.context import Context, Origins
from chimein.core.draft import Draft
from chimein.core.events import Delegation, Delta, Error, Message, Response, Result, Silence, Trimmed
from chimein.core.jobs import Jobs


def pass_over(context: Context, attention: Attention, batch: Batch) -> Silence:
    """A silence that needed no model."""
    cue, name = batch.lead.cue, attention.agent.name
    cause, p_speak = batch.lead.cause or cue.reasons[0], round(cue.p, 4)
    return context.record(
        Silence(
            *context.stamp(), agent=name, upto=batch.upto, p_speak=p_speak, reasons=cue.reasons, cause=cause
        )
    )


def keep_silent(context: Context, draft: Draft, cause: str, *, by_model: bool) -> Outputs:
    yield from _before_decision(context, draft, "")
    yield context.record(Silence(*context.stamp(), **_shared_fields(draft), cause=cause, by_model=by_model))


def respond(context: Context, draft: Draft, text: str, **details: Any) -> Outputs:
    yield from _before_decision(context, draft, text)
    fields = _shared_fields(draft) | _answered(draft) | details
    yield context.record(Response(*context.stamp(), **fields, text=text), origins(context, draft.batch))


def delegate(context: Context, jobs: Jobs, draft: Draft, to: str | None, question: str) -> Outputs:
    yield from _before_decision(context, draft, draft.note)
    result, stamp = draft.result, context.stamp()
    job = Delegation(
        *stamp,
        **_shared_fields(draft) | _answered(draft),
        text=draft.note,
        question=question,
        to=to,
        job=f"job-{stamp[2]}",
        depth=result.depth + 1 if result else 1,
        for_bot=result.for_bot if result else draft.batch.lead.from_machine,
    )
    yield from jobs.start(job, origins(context, draft.batch))


def error(
    context: Context, attention: Attention, batch: Batch, text: str, *, was_answered: bool = False
) -> Error:
    lead = batch.lead
    is_bot = lead.fact.for_bot if isinstance(lead.fact, Result) else lead.from_machine
    asker = lead.speaker if lead.cue.direct and not (is_bot or was_answered) else ""
    return context.record(
        Error(*context.stamp(), text=text, agent=attention.agent.name, upto=batch.upto, asker=asker)
    )


def origins(context: Context, batch: Batch) -> Origins:
    facts = [item.fact for item in batch.items]
    direct = frozenset(fact.seq for fact in facts if isinstance(fact, Message))
    return direct.union(*[context.origins.get(fact.seq, ()) for fact in facts])


def _before_decision(context: Context, draft: Draft, speech: str) -> Outputs:
    if draft.hidden_upto > context.state.hidden_upto:
        cause = "the prompt was too long for the model"
        yield context.record(Trimmed(*context.stamp(), upto=draft.hidden_upto, cause=cause))
    if rest := speech[len(draft.streamed) :]:
        yield Delta(context.room, context.now, agent=draft.agent, text=rest)


def _shared_fields(draft: Draft) -> dict[str, Any]:
    cue = draft.batch.lead.cue
    scored = () if draft.p_model is None else (f"the model gave speaking {draft.p_model:.0%}",)
    return {
        "agent": draft.agent,
        "upto": draft.batch.upto,
        "p_speak": round(cue.p, 4),
        "reasons": cue.reasons + scored,
    }


def _answered(draft: Draft) -> dict[str, Any]:
    ids = tuple(item.fact.id for item in draft.batch.asked if isinstance(item.fact, Message))
    return {"asker": draft.asker, "answers": draft.result.answers if draft.result else ids}
