"""Voice: a line into a room, a local audio loop, and adapters for Pipecat and LiveKit.

The names here need no extra. `chimein.voice.loop` and `chimein.voice.parts` need the `voice` extra.
"""

from chimein.core.speech.overlap import Overlap, classify_overlap
from chimein.core.speech.settings import VoiceSettings
from chimein.voice.line import Line

__all__ = ["Line", "Overlap", "VoiceSettings", "classify_overlap"]
