"""A turn in progress, and the rules for what people may hear of it so far."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from chimein.actions import DELEGATION_SPELLINGS, RESPONSE, Action
from chimein.agents.keywords import stems
from chimein.agents.replies import Tidier, has_figures
from chimein.core.attention import Attention, Batch
from chimein.core.commands import Outputs, Review, Route, Think
from chimein.core.events import Message, Notice, Result, Tokens
from chimein.core.prompt import told_plainly
from chimein.parsers import ActionParser
from chimein.prompts.escaping import defuse_markers


@dataclass
class Draft:
    """Never stored: after a crash, the turn is taken again."""

    attention: Attention
    batch: Batch
    restarts: int = 0
    hidden_upto: int = 0
    """The lines up to this `seq` were left out to make the prompt fit."""
    insisted: bool = False
    work: Think | Route | Review | None = None
    """None if the turn needs no model, and consists of `words`."""
    words: str = ""
    asks_about: str | None = None
    p_model: float | None = None
    reasoned: bool = False
    streamed: str = ""
    note: str = ""
    """What the agent says as it delegates."""
    fault: Exception | None = None
    """What the agent's own check raised."""
    once_reviewed: Callable[[str], Outputs] | None = None
    """How the turn ends, given what the reviewer lets it say."""
    tokens: Tokens = field(default_factory=Tokens)
    started_at: float = 0.0
    first_word_at: float | None = None
    _parser: ActionParser = field(default_factory=ActionParser)
    _written: str = ""
    _parsed: str = ""

    @cached_property
    def tidier(self) -> Tidier:
        lead, reader = self.batch.lead, self.attention.reader
        asked = (
            self.result.question if self.result else lead.fact.text if isinstance(lead.fact, Message) else ""
        )
        # The last reply may be the very answer to a follow-up, but it is no answer to a remark.
        is_question = lead.cue.asks or (self.p_model or 0) > 0.9
        may_repeat = lead.wants_answer or (lead.cue.may_follow_up and is_question)
        # If the model insists, the asker's own words may be the answer: "the meeting is at five?"
        echoes, repeats = (
            () if self.insisted else [asked],
            () if may_repeat else reader.last_replies(3),
        )
        return Tidier(
            self.attention.names, reader.label(lead), reader.people(), echoes=echoes, repeats=repeats
        )

    @cached_property
    def holds_speech(self) -> bool:
        """Whether it is checked whole before it is heard. A small model may cover a failure with a figure."""
        result = self.result
        if self.notice:
            return not self.attention.by_markers
        return bool(
            result and result.is_news and (not result.ok or has_figures(result.text) or result.also_for)
        )

    @property
    def agent(self) -> str:
        return self.attention.agent.name

    @property
    def asker(self) -> str:
        return self.batch.lead.speaker

    @property
    def result(self) -> Result | None:
        fact = self.batch.lead.fact
        return fact if isinstance(fact, Result) else None

    @property
    def notice(self) -> Notice | None:
        fact = self.batch.lead.fact
        return fact if isinstance(fact, Notice) else None

    @property
    def news(self) -> Result | Notice | None:
        """What people must be told, in its own words if the model fails to."""
        return self.result if self.result and self.result.is_news else self.notice

    @property
    def is_reviewed(self) -> bool:
        return self.attention.agent.review is not None

    @property
    def must_answer(self) -> bool:
        return self.batch.lead.verdict is True or (self.notice is not None and not self.attention.by_markers)

    @property
    def delegating(self) -> bool:
        """Whether the note is over, and the model has gone on to the question."""
        return any(marker in self._written for marker in DELEGATION_SPELLINGS)

    @property
    def is_over(self) -> bool:
        """Whether nothing that the model may still write could matter."""
        return self._parser.settled is False or (self.tidier.stopped and not self.attention.by_markers)

    def afresh(self, **changes: Any) -> Draft:
        """Another try at the turn. What this one has cost is carried over."""
        kept = {
            name: getattr(self, name) for name in ("attention", "batch", "restarts", "tokens", "started_at")
        }
        return Draft(**kept | changes)

    def feed(self, content: str) -> str:
        """Take model output, and return the speech to stream now. Speech cannot be taken back."""
        # A plain prompt asks for no marker, and the parser streams nothing until it has had one.
        is_first = not self._written.strip() and bool(content.strip())
        if is_first and not self.attention.by_markers and not content.lstrip().startswith("<"):
            self._parser.feed(RESPONSE + " ")
        self._written += content
        self._parsed += (parsed := self._parser.feed(content))
        self.tidier.feed(parsed)
        speech = "" if self.holds_speech or self.is_reviewed else self.tidier.text[len(self.streamed) :]
        self.streamed += speech
        return speech

    def tells_news(self, text: str) -> bool:
        """Whether people may hear `text` in place of the news that this turn is for, if it is for any."""
        news = self.news
        if news is None or not self.holds_speech:
            return True
        told = told_plainly(news)
        if isinstance(news, Notice):
            if not _keeps_to_notice(text, told):
                return False
            known = told, news.asker
        else:  # A failure has no figure that must be passed on. The question's may be the model's own.
            known = (told, f"{news.asker} {news.question}") if news.ok else ("", f"{news.asker} {told}")
        try:
            return self.attention.agent.check_telling(text, *known)
        except Exception as error:
            self.fault = error
            return False

    def naming_everyone(self, text: str) -> str:
        """People who share a job each need to know that its result is for them."""
        askers = (self.asker, *self.result.also_for) if self.result and self.result.also_for else ()
        unnamed = [name for name in askers if name.casefold() not in text.casefold()]
        names = defuse_markers(" and ".join(unnamed))
        return f"{names}, {text}" if names and not self.streamed else text  # What was heard cannot change.

    def finish(self) -> Action:
        action = self._parser.finish()
        self.tidier.feed(action.text[len(self._parsed) :], final=True)
        return replace(action, text=self.tidier.text)


def _keeps_to_notice(telling: str, notice: str) -> bool:
    """A small model may answer the last person instead, or repeat what it was told to do."""
    said, given = stems(telling), {stem for stem in stems(notice) if not stem.isdigit()}
    return bool(said & given or not given) and "this notice" not in telling.casefold()
