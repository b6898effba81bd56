"""Reads conversations from the files that chat programs export, and from our own formats."""

from chimein.evaluation.transcripts.conversations import Conversation, Transcript, Utterance
from chimein.evaluation.transcripts.reading import read_transcript

__all__ = ["Conversation", "Transcript", "Utterance", "read_transcript"]
