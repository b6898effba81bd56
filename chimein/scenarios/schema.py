"""What a scenario file may say: a config, a script of the model's outputs, and steps."""

import time
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from chimein.agents.times import Clock
from chimein.config import Config
from chimein.config.document import Null
from chimein.config.section import Names, Seconds, Section
from chimein.errors import InputError
from chimein.scenarios.expectation import Expectation


class Entry(Section):
    """One raw output of the model, and how it arrives."""

    short_form = "text"

    text: str = ""
    takes: Seconds = 0.0
    """Seconds, spread evenly over the chunks."""
    chunk: int | None = Field(default=None, ge=1)
    """Characters in each chunk. By default the text arrives whole."""
    cut: bool = False
    """Whether it ends as if the token limit was reached."""
    fails: str | None = None
    """An error to end with, after the text."""
    to: str | None = None
    """Where an agent with several delegates sends this entry's question. `null` means that none suits."""
    routed: bool = False
    """Marks a recording in which the runtime chose the delegates. With `to`, `text` is then the question."""

    @classmethod
    def is_unset(cls, key: str, value: Any) -> bool:
        return key != "to" and super().is_unset(key, value)

    @field_validator("to", mode="before")
    @classmethod
    def _may_be_nobody(cls, to: Any) -> Any:
        return None if isinstance(to, Null) else to


class Say(Section):
    """A message. It takes no time, so consecutive ones are a burst."""

    speaker: str
    text: str | None = None
    persona: str | None = None
    """In place of `text`: who the speaker is and what they want. The model writes their line."""
    id: str | None = None
    user: str | None = None
    """Who the speaker really is. Approvals, reminders and a delegate's `users` go by it."""
    metadata: dict[str, Any] | None = None
    """For delegates. Its values stay text, as they are typed."""
    bot: bool = False
    backlog: bool = False
    """Whether it is only context, and gives no turn."""
    reply_to: str | None = None
    """The speaker whose message this replies to."""
    mentions: Names = Field(default=[])
    frames: Names = Field(default=[])
    """Images, as data URIs."""
    frame_time: float | None = None

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        if not self.frames or self.persona:
            self.need_one_of("say", "text", "persona")
        return self


class Speech(Section):
    """Someone talking aloud. The words arrive one by one, as partial transcripts."""

    speaker: str
    text: str = ""
    """Without any, it is a cough."""
    seconds: Seconds | None = None
    """By default, as long as the agent would take."""
    background: bool = False
    """Whether the next step begins at once, while this goes on."""


class Bulletin(Section):
    """Text from a program."""

    short_form = "text"

    text: str
    agent: str | None = None
    """By default, the first."""


class Schedule(Bulletin):
    """A notice for later."""

    after: Seconds | None = None
    at: float | str | None = Field(default=None, union_mode="left_to_right", examples=["2031-05-30T09:00"])
    every: Seconds | str | None = Field(default=None, union_mode="left_to_right", examples=["weekday at 9"])
    exact: bool = False
    """Whether it is an announcement, said word for word."""


class Edit(Section):
    """New text for the message that was said with this `id`."""

    id: str
    text: str


class Configure(Section):
    """The room's own settings. One that is left out stays as it is, and `null` clears one."""

    instructions: str | None = None
    talkativeness: float | None = None
    timezone: str | None = None

    @classmethod
    def is_unset(cls, key: str, value: Any) -> bool:
        return False

    @field_validator("*", mode="before")
    @classmethod
    def _may_be_cleared(cls, value: Any) -> Any:
        return None if isinstance(value, Null) else value


class Step(Section):
    say: Say | None = None
    speech: Speech | None = None
    edit: Edit | None = None
    delete: str | None = None
    """Delete the message that was said with this id."""
    notify: Bulletin | None = None
    """Something has happened, and the agent gets a turn."""
    announce: Bulletin | None = None
    """The agent says exactly this."""
    schedule: Schedule | None = None
    unschedule: str | None = None
    """Cancel the schedule that has this text, or this id."""
    configure: Configure | None = None
    wait: Seconds | None = None
    """Run the clock for this many seconds."""
    expect: Expectation | None = None
    """Run the clock until such an event, after the one that was last expected."""
    never: Expectation | None = None
    """Run the clock, and fail at such an event."""
    cancel: str | None = None
    """Cancel the running jobs of the delegate with this name."""
    restart: Literal["clean", "crash"] | None = None
    """Stop the room, and reopen it from what was stored."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        self.need_one_of("each step", *Step.model_fields)
        return self


class Scenario(Config):
    """A conversation on a virtual clock, and what must and must not happen in it."""

    room: str = "scenario"
    start: str | None = Field(default=None, examples=["2031-05-30T09:00"])
    """The date and time at which the clock starts, in `timezone`. By default, now."""
    script: list[Entry] | None = None
    """The model's raw outputs, in order. Without it, a real model plays."""
    steps: list[Step] = Field(min_length=1)

    @property
    def epoch(self) -> float:
        """`start` as Unix time. Whole seconds keep the times that are counted from it exact."""
        if self.start is None:
            return float(int(time.time()))
        try:
            return Clock(0, self.timezone).plan(None, self.start, None)[0]
        except InputError:
            problem = (
                f"start must be a time such as 2031-05-30T09:00, from 1970 to 2069, not {self.start!r:.60}."
            )
            raise self.document.error(problem, "start") from None

    @property
    def aloud(self) -> bool:
        """Whether the room has a voice line."""
        return self.voice is not None or any(step.speech for step in self.steps)
