"""The public names of the events that a room gives its readers."""

from chimein.core.events import *  # noqa: F403
