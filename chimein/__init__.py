"""An AI participant that knows when to speak."""
