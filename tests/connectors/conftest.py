import os

import pytest

from chimein.connectors import network, relay


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(network, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(network, "LONGEST_PAUSE", 0.2)
    monkeypatch.setattr(relay, "SECONDS_BEFORE_TYPING", 0)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """slack-sdk would send even its calls to loopback through one."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
