import pytest

from chimein.connectors import network


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(network, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(network, "LONGEST_PAUSE", 0.2)
