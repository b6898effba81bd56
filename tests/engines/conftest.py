import pytest

from chimein.engines.embedded import cache_folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty folder in place of the one where the engine keeps work between starts."""
    monkeypatch.setattr(cache_folder.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(cache_folder, "SPARE_DISK_BYTES", 0)
    return tmp_path / "cache" / "weights"
