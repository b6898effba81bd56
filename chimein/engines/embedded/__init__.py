"""A transformers model in this process. Importing this package loads torch."""

from chimein.engines.embedded.engine import TransformersEngine

__all__ = ["TransformersEngine"]
