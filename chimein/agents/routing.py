"""Choosing a delegate for a question, by how close it is in meaning to what each delegate does."""

import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING

import anyio

from chimein.agents.agent import Agent
from chimein.agents.delegate import Delegate
from chimein.agents.embedding import embed, unit
from chimein.agents.keywords import sharing_most
from chimein.engines.threads import OneCore
from chimein.errors import EngineError, InputError
from chimein.log import log

if TYPE_CHECKING:
    from torch import Tensor

_Summary = tuple[str, str, tuple[str, ...], bool]

ROUTER_MODEL = "sentence-transformers/all-MiniLM-L12-v2"
CHAT_LINES = 4
# An attempt to download the model can take a long time to fail, which each question must not wait for.
LOAD_RETRY_SECONDS = 600

# Descriptions are labels and questions are requests. Putting the one in the other's form brings them closer.
_FRAMES = (
    "Can you help me with {}?",
    "I have a question about {}.",
    "What about my {}?",
    "Please check {} for me.",
)
# Requests about nothing. A description that is close to these is close to everything, and is marked down.
_EMPTY_REQUESTS = (
    *("what do I have", "I need something", "can you tell me that", "how much is it", "where is it"),
    *("please do that for me", "what did I do", "when is it", "add this", "I want to know about my things"),
    *("find me one", "how many are there", "change it"),
)
# What a language model does without help. It competes with the delegates for each question.
_OWN_WORK = (
    *("Hello, how is it going?", "Thanks a lot, goodbye.", "I feel sad.", "I need some personal advice."),
    *("Who are you, and what are you called?", "Are you a human or an AI?", "What is your opinion?"),
    *("What do you like, and how do you feel?", "Make me laugh.", "Tell me a story.", "Write a poem."),
    *("Tell me something interesting.", "Rephrase this sentence.", "Sum up our conversation."),
    *("Translate this into another language.", "What does this word mean?", "Explain this concept simply."),
    *("Why does that happen in nature?", "A general knowledge question.", "A philosophical question."),
    *("Who was that famous person in history?", "Suggest some ideas.", "What could I use instead?"),
    "How do I make this at home?",
)


@dataclass(frozen=True, slots=True)
class _Bar:
    """What the best delegate's score must reach. A negative lead lets it trail by that much."""

    score: float
    lead_over_own_work: float
    lead_over_next: float = 0.0


_ANY_QUESTION = _Bar(0.125, -0.125)
# The agent has already asked for help, and a small model that is refused it makes an answer up.
_DELEGATED_QUESTION = _Bar(0.05, -0.2)
_SIDE_EFFECTS = _Bar(0.25, 0.0, 0.05)

_limiter = anyio.lowlevel.RunVar[anyio.CapacityLimiter | None]("routing", None)
_embedding_thread = OneCore()


@dataclass(frozen=True, slots=True)
class Match:
    """How close a question is to each delegate, to what a model does unaided, and to lines of the chat."""

    scores: Mapping[str, float]
    own_work: float = 0.0
    chat: Mapping[str, float] = field(default_factory=dict)


class Router:
    """Routes among `{name: description}`. The model loads on first use, in a worker thread.

    Args:
        examples: Questions that suit each delegate.
        side_effects: The delegates that get only the questions that clearly match them.
        model: A sentence-embedding model. By default `CHIMEIN_ROUTER_MODEL`, or else `ROUTER_MODEL`.
    """

    def __init__(
        self,
        descriptions: Mapping[str, str],
        *,
        examples: Mapping[str, Sequence[str]] | None = None,
        side_effects: Collection[str] = (),
        model: str | None = None,
    ) -> None:
        self._descriptions = dict(descriptions)
        self.next_load_attempt = -float("inf")
        self._examples = dict(examples or {})
        self._side_effects = frozenset(side_effects)
        self._model = model or os.environ.get("CHIMEIN_ROUTER_MODEL") or ROUTER_MODEL
        for name, description in self._descriptions.items():
            if not isinstance(description, str) or not description.strip():
                raise InputError(f"The delegate {name!r} needs a description to be routed by.")
        if any(isinstance(each, str) for each in (side_effects, *self._examples.values())):
            raise InputError("side_effects and each delegate's examples must be lists, not one string.")
        if unknown := {*self._examples, *self._side_effects} - {*self._descriptions}:
            raise InputError(f"{min(unknown)!r} is not one of the delegates: {', '.join(descriptions)}.")

    async def route(self, question: str, *, delegated: bool = False) -> str | None:
        """The delegate that suits the question, or None if nothing does.

        With `delegated`, the question is known to need help, so a looser match will do.
        """
        if not question.strip() or not self._descriptions:
            return None
        match = await self.match(question)
        scores, own_work = dict(match.scores), match.own_work
        best = max(scores, key=scores.__getitem__)
        score = scores.pop(best)
        usual = _DELEGATED_QUESTION if delegated else _ANY_QUESTION
        bar = _SIDE_EFFECTS if best in self._side_effects else usual
        needed = (bar.score, own_work + bar.lead_over_own_work)
        return best if score >= max(*needed, max(scores.values(), default=0) + bar.lead_over_next) else None

    async def match(self, question: str, chat: Sequence[str] = ()) -> Match:
        return await anyio.to_thread.run_sync(
            _embedding_thread.run,
            self._score,
            question,
            chat,
            abandon_on_cancel=True,
            limiter=_one_at_a_time(),
        )

    async def warm(self) -> None:
        """Load the model and read the descriptions now, so that the first question does not wait."""
        await self.route("Hello")

    def _score(self, question: str, chat: Sequence[str]) -> Match:
        asked = embed(self._model, [question])
        scores = {
            name: float(profile.match(asked)) - self._bias[name] for name, profile in self._profiles.items()
        }
        own_work = float((asked @ _fixed(self._model, _OWN_WORK).T).max())
        # A line that holds the answer nearly always shares a word with the question, and embedding is slow.
        lines = sharing_most(question, chat)[:CHAT_LINES]
        cosines = (asked @ embed(self._model, lines).T)[0].tolist() if lines else []
        return Match(scores, own_work, dict(zip(lines, cosines, strict=True)))

    @cached_property
    def _profiles(self) -> dict[str, _Profile]:
        return {
            name: _Profile(self._model, name, description, self._examples.get(name, ()))
            for name, description in self._descriptions.items()
        }

    @cached_property
    def _bias(self) -> dict[str, float]:
        empty = _fixed(self._model, _EMPTY_REQUESTS)
        pull = {
            name: float(profile.match_description(empty).mean()) for name, profile in self._profiles.items()
        }
        usual = sum(pull.values()) / len(pull)
        # Only half, since some of that closeness is earned: "add this" is indeed more for some than others.
        return {name: (value - usual) / 2 for name, value in pull.items()}


class _Profile:
    """A delegate's description, as a whole and as each of the things that it lists, and its examples."""

    def __init__(self, model: str, name: str, description: str, examples: Sequence[str]) -> None:
        name = re.sub(r"[_-]+", " ", name)
        parts = [part.strip() for part in re.split(r"[,;:.]|\band\b|\bor\b", description) if part.strip()]
        labels = [f"{name}: {description}", name, *parts]
        framed = embed(model, [frame.format(label.rstrip(".")) for label in labels for frame in _FRAMES])
        self._labels = unit(
            embed(model, labels) + unit(framed.view(len(labels), len(_FRAMES), -1).sum(dim=1))
        )
        self._examples = embed(model, examples) if examples else None

    def match_description(self, questions: Tensor) -> Tensor:
        """The whole blurs what it lists, and one part alone is easily matched by chance, so both count."""
        cosines = questions @ self._labels.T
        return (cosines[:, 0] + cosines.amax(dim=1)) / 2

    def match(self, questions: Tensor) -> Tensor:
        score = self.match_description(questions)
        if self._examples is None:
            return score
        # An example only helps, and only by half, since questions often share a form and not a subject.
        return (score + score.maximum((questions @ self._examples.T).amax(dim=1))) / 2


def _one_at_a_time() -> anyio.CapacityLimiter:
    """Questions that wait for the model to load must not use up the threads that other work shares."""
    if (limiter := _limiter.get()) is None:
        _limiter.set(limiter := anyio.CapacityLimiter(1))
    return limiter


async def choose_delegate(agent: Agent, question: str) -> str | None:
    """Which of the agent's delegates gets a question that it has chosen to delegate."""
    return await _router_for(agent).route(question, delegated=True)


async def match_delegates(agent: Agent, question: str, chat: Sequence[str] = ()) -> Match:
    """If the embedding model cannot be loaded, all the delegates match alike, and the model chooses."""
    router = _router_for(agent)
    if time.monotonic() >= router.next_load_attempt:
        try:
            return await router.match(question, chat)
        except EngineError as error:
            log.warning("routing_without_embeddings", because=str(error))
            router.next_load_attempt = time.monotonic() + LOAD_RETRY_SECONDS
    return Match(dict.fromkeys(agent.delegates_by_name, 0.15))


async def warm_router(agent: Agent) -> None:
    """Get ready to route for the agent, if it has delegates."""
    if agent.needs_router:
        await _router_for(agent).warm()
    elif agent.delegates:
        await match_delegates(agent, "Hello")


def _router_for(agent: Agent) -> Router:
    return _router(*map(_summary, agent.delegates_by_name.values()))


def _summary(delegate: Delegate) -> _Summary:
    examples = (*delegate.examples, *chain(*delegate.rephrasings))
    return delegate.name, delegate.description, examples, delegate.side_effects


@lru_cache(maxsize=256)
def _router(*delegates: _Summary) -> Router:
    """Agents with the same delegates share one, so each description is read once."""
    return Router(
        {name: description for name, description, _, _ in delegates},
        examples={name: examples for name, _, examples, _ in delegates},
        side_effects=[name for name, _, _, side_effects in delegates if side_effects],
    )


@lru_cache(maxsize=16)
def _fixed(model: str, texts: tuple[str, ...]) -> Tensor:
    return embed(model, texts)
