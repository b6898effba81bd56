"""Every decision that a room makes, with no I/O, clock or task. Start with `core.py`."""
