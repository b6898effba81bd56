"""The public names for reading a cue, and for loading the weights that `chimein fit` wrote."""

from chimein.core.cues import Cue, Cues, Weights, load_weights, shipped_weights

__all__ = ["Cue", "Cues", "Weights", "load_weights", "shipped_weights"]
