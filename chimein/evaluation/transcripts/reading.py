"""Reads a transcript of any format, seats the agent in it, and labels it."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from chimein.config import DEFAULT_NAME
from chimein.errors import InputError
from chimein.evaluation.transcripts.conversations import Conversation, Transcript, Utterance
from chimein.evaluation.transcripts.formats import read_records
from chimein.evaluation.transcripts.records import Record, validated
from chimein.evaluation.transcripts.times import DateOrder, settle_times


def read_transcript(
    path: Path, *, agent: str | None = None, room: str | None = None, dates: DateOrder | None = None
) -> Transcript:
    """Read a file or folder. `agent` names the participant whose seat is taken, `room` picks one
    conversation, and `dates` says how to read 01/02/2026 where the file itself does not show it."""
    records = read_records(path)
    if not any(record.rows for record in records):
        raise InputError(f"{path} holds no messages.")
    settle_times(records, dates)
    conversations = [_seat(record, f"{path.stem}/{n}", agent) for n, record in enumerate(records, 1)]
    if room is not None:
        rooms = ", ".join(repr(each.id) for each in conversations[:20])
        if not (conversations := [each for each in conversations if each.id == room]):
            raise InputError(f"{path} has no room {room!r}. It has: {rooms}.")
    for each in conversations:
        times = [message.at for message in each.messages if message.at is not None]
        if len(set(times)) > 1 and times == sorted(times, reverse=True):
            raise InputError(f"{path}: {each.id!r} has its newest message first. Put the oldest first.")
    if any(message.label for each in conversations for message in each.messages):
        return Transcript(conversations, labels_inferred=False)
    if not any(each.agent_speaks for each in conversations):
        speakers = Counter(message.speaker for each in conversations for message in each.messages)
        raise InputError(
            f"{path} has no labels, and {conversations[0].agent!r} never speaks in it. "
            f"Choose a participant with --name: {', '.join(name for name, _ in speakers.most_common(10))}."
        )
    return Transcript([_label_by_next_speaker(each) for each in conversations], labels_inferred=True)


def _seat(record: Record, default_id: str, agent: str | None) -> Conversation:
    messages = [validated(Utterance, row.fields, row.place) for row in record.rows]
    if agent and record.agent and agent.casefold() != record.agent.casefold():
        # The labels say when somebody else should have spoken.
        messages = [message.model_copy(update={"label": None, "kind": None}) for message in messages]
    return Conversation(record.id or default_id, (agent or record.agent or DEFAULT_NAME).strip(), messages)


def _label_by_next_speaker(conversation: Conversation) -> Conversation:
    messages = conversation.messages
    labelled = [
        message.model_copy(update={"label": "speak" if conversation.is_own(following) else "silent"})
        if following and not conversation.is_own(message)
        else message
        for message, following in zip_longest(messages, messages[1:])
    ]
    return Conversation(conversation.id, conversation.agent, labelled)
