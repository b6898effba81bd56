"""Conversation cues: how likely it is that a message is the agent's to answer, and why."""

from chimein.core.cues.tracker import Cue, Cues, Observation, weigh
from chimein.core.cues.weights import Weights, load_weights, shipped_weights

__all__ = ["Cue", "Cues", "Observation", "Weights", "load_weights", "shipped_weights", "weigh"]
