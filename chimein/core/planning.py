"""What a turn will consist of: a request to the model, or words that need no model."""

from dataclasses import replace
from functools import partial
from itertools import islice

from chimein.actions import RESPONSE
from chimein.agents.replies import readable, reads_well
from chimein.core.attention import Attention, Batch
from chimein.core.commands import Think
from chimein.core.context import Context
from chimein.core.cues.lasting import sets_style
from chimein.core.cues.references import question_in
from chimein.core.events import ApprovalRequest, Message, Notice, Result, Speech, person
from chimein.core.policy import AskDelegates, AskModel
from chimein.core.prompt import Prompter, told_plainly, with_note
from chimein.engines.base import Priority, Request
from chimein.prompts.escaping import defuse_markers


class Planner:
    """Plans the turns of one agent."""

    def __init__(self, context: Context, attention: Attention) -> None:
        self._context = context
        self._attention = attention
        self._agent = attention.agent
        self._prompter = Prompter(context, attention.agent, by_markers=attention.by_markers)

    def think(self, turn: int, batch: Batch, hidden_upto: int = 0, insist: bool = False) -> Think:
        """With `insist`, the model has been asked once already, and gave no answer."""
        state, lead, by_markers = self._context.state, batch.lead, self._attention.by_markers
        after, cut = max(hidden_upto, state.hidden_upto), state.summarised_upto
        how = f"Begin with {RESPONSE}" if by_markers else "Reply in your own words."
        note = f"[This is for you, and needs an answer. {how}]" if insist else ""
        facts = [item.fact for item in batch.items]
        # The smallest models copy the line that sets a question apart, so a second try goes without it.
        is_set_apart = isinstance(lead.fact, Speech | Notice) and not (by_markers or insist)
        asked_at = lead.fact.seq if is_set_apart else 0
        messages = self._prompter.messages(facts, after, state.memory, cut, asked_at)
        request = with_note(self._request(messages, cut), note)
        shows = self._context.settings.show_prompts
        think = partial(Think, turn, room=self._context.room, agent=self._agent.name, show_prompts=shows)
        needs = lead.verdict.needs if isinstance(lead.verdict, AskModel) else None
        texts = [each.fact.text for each in batch.asked if isinstance(each.fact, Speech)]
        words = "\n".join(texts)
        look_up = (words, after) if after and words else None
        if by_markers:
            return think(replace(request, start=RESPONSE) if needs is None else request, needs, None, look_up)
        if not words:  # A result, a notice, a check-in or an image has no question to route.
            return think(request, None)
        question = question_in(state, self._agent, lead.fact.seq, lead.speaker, lead.user, texts, lead.cue)
        if isinstance(lead.verdict, AskDelegates):
            question = replace(question, is_open=True)
        return think(request, needs, question, look_up)

    def prompt_ahead(self, upto: int, memory: tuple[str, ...]) -> Request:
        """How the next prompt will begin, once `memory` stands for everything up to `upto`."""
        after = max(upto, self._context.state.hidden_upto)
        request = self._request(self._prompter.messages((), after, memory, upto), upto)
        return replace(request, priority=Priority.BACKGROUND)

    def needs_no_model(self, result: Result) -> bool:
        """Whether the delegate's own words are the best telling. They are quick, and cannot be garbled."""
        if result.unapproved:
            return True
        if self._attention.by_markers or not result.is_news:
            return False
        # A lasting request may be about how things are told: "from now on, answer in French".
        requests = self._context.state.lasting_requests(self._context.state.seq)
        return not result.ok or (reads_well(result.text) and not any(map(sets_style, requests)))

    def in_own_words(self, result: Result | Notice) -> str:
        if isinstance(result, Notice):
            return defuse_markers(told_plainly(result))
        text = defuse_markers(readable(told_plainly(result))).strip() or f"{result.to} gave no answer."
        must_name = result.also_for or self._others_spoke_since(result)
        names = defuse_markers(" and ".join((result.asker, *result.also_for)))
        return f"{names}, {text}" if must_name else text

    def asking_approval(self, request: ApprovalRequest) -> str:
        who = (
            request.asker
            if (request.user or request.asker) in request.approvers
            else " or ".join(self._approvers(request))
        )
        action = defuse_markers(request.action)
        what = f"run {action}" if request.plan else f'hand this to {request.to}: "{action}"'
        return defuse_markers(f"{who}, I need a yes before I {what}. Shall I go ahead?")

    def naming_approvers(self, request: ApprovalRequest, speaker: str) -> str:
        """`speaker` has said yes and may not, perhaps under the same name as someone who may."""
        names = [f"the other {name}" if name == speaker else name for name in self._approvers(request)]
        return defuse_markers(f"Only {' or '.join(names)} can approve that, so I have not done it.")

    def _approvers(self, request: ApprovalRequest) -> list[str]:
        """By name where it is known, since a user id means little to people."""
        people = [each for each in self._context.state.speech() if isinstance(each, Message)]
        names = {request.user: request.asker} | {each.user: each.speaker for each in reversed(people)}
        return [names.get(each, each) for each in request.approvers]

    def _others_spoke_since(self, result: Result) -> bool:
        people = (each for each in self._context.state.speech() if isinstance(each, Message))
        return not self._attention.by_markers and any(
            each.person != person(result.asker, result.user) for each in islice(people, 1)
        )

    def _request(self, messages: list[dict[str, object]], cut: int) -> Request:
        agent = self._agent
        return Request(
            messages,
            # Each summary starts a new cache, which can be filled while the old one still serves.
            key=f"{self._context.room}\n{agent.name}\n{cut}",
            max_tokens=agent.max_tokens,
            temperature=agent.temperature,
            thinking=agent.thinking,
        )
