"""What clients send, over HTTP and on a socket. A socket needs `type`, and HTTP has that in its path."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from chimein.runtime.messages import MAX_FRAMES, MAX_MENTIONS
from chimein.server.limits import MAX_TEXT_CHARACTERS, MAX_TOKEN_SECONDS

Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
WhichAgent = Annotated[str | None, Field(description="Which agent, if there are several.")]
User = Annotated[str | None, Field(description="A stable id for the speaker, whose name may change.")]
Metadata = Annotated[dict[str, Any] | None, Field(description="For delegates. The model never sees it.")]


def _example(**fields: Any) -> ConfigDict:
    """Without one, /docs fills every field with "string", and a message with that id is stored only once."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    def given(self) -> dict[str, Any]:
        """The fields that the client set, which are named as the room's methods name them."""
        return self.model_dump(exclude={"type"}, exclude_unset=True)


class NewMessage(Body):
    """Sending an `id` that is already stored changes nothing."""

    model_config = _example(speaker="sam", text="Ada, what is 48 times 137?")

    type: Literal["message"] = "message"
    speaker: str | None = Field(None, description="Required, unless a token names the speaker.")
    text: Text = ""
    id: str | None = None
    user: User = None
    metadata: Metadata = None
    bot: bool = False
    reply_to: str | None = None
    mentions: list[str] = Field([], max_length=MAX_MENTIONS)
    frames: list[str] = Field([], max_length=MAX_FRAMES, description="Images, as base64 data URIs.")
    frame_time: float | None = Field(None, description="When in a video they were taken, in seconds.")


class NewText(Body):
    model_config = _example(text="Ada, what is 48 times 138?")

    text: Text


class NewNotice(Body):
    model_config = _example(text="The build of payments failed.")

    type: Literal["notice"] = "notice"
    text: Text
    agent: WhichAgent = None


class NewAnnouncement(Body):
    model_config = _example(text="Stand-up is in five minutes.")

    type: Literal["announcement"] = "announcement"
    text: Text
    agent: WhichAgent = None


class NewSchedule(Body):
    """Give `after` or `at`, or `every`, or `every` with one of those for its first time."""

    model_config = _example(text="Check the oven.", after=60)

    type: Literal["schedule"] = "schedule"
    text: Text
    after: StrictFloat | None = Field(None, description="Seconds from now.")
    at: StrictFloat | str | None = Field(None, description="Unix time, or ISO 8601 in the room's time zone.")
    every: StrictFloat | str | None = Field(None, description='Seconds, or a rule such as "weekday at 9".')
    exact: StrictBool = Field(False, description="Say it word for word, as an announcement.")
    agent: WhichAgent = None


class RoomSettings(Body):
    """One that is left out stays as it is, and null gives it back to the agent or the server."""

    model_config = _example(instructions="Answer in French.", talkativeness=0.3)

    instructions: Text | None = None
    talkativeness: StrictFloat | None = None
    timezone: str | None = None


class Verdict(Body):
    model_config = _example(by="sam")

    by: str | None = Field(
        None, description="An approver's user id, or their name if they have none. A token gives it."
    )
    approve: StrictBool = True


class NewToken(Body):
    model_config = _example(speaker="sam")

    speaker: str
    user: User = None
    metadata: Metadata = None
    expires_in: StrictInt = Field(24 * 3600, ge=1, le=MAX_TOKEN_SECONDS, description="Seconds.")
