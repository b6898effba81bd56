"""The public names for writing a turn policy of your own. See docs/turn-taking.md."""

from chimein.core.policy import POLICIES, AskModel, Policy, Situation, blend, cues, model

__all__ = ["POLICIES", "AskModel", "Policy", "Situation", "blend", "cues", "model"]
