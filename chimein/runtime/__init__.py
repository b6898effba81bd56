"""Rooms: the pure core, the actor around it, the journal and the turn policy."""
