"""The pure parts of a spoken conversation: when a turn has ended, who has the floor, and what was heard."""
