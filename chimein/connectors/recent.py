"""A dictionary that cannot grow without end."""


class Recent[V](dict[str, V]):
    """Keeps the `size` entries that were set last."""

    def __init__(self, size: int = 1000) -> None:
        super().__init__()
        self._size = size

    def __setitem__(self, key: str, value: V) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._size:
            del self[next(iter(self))]
