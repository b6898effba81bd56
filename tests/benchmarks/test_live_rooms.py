"""The default model in whole rooms."""

import pytest

from benchmarks.rooms import sit
from chimein import open_engine

pytestmark = [pytest.mark.live, pytest.mark.anyio]


async def test_the_team_room_goes_right():
    async with await open_engine() as engine:
        marks = await sit(engine, "team", "ours")
    assert sum(mark.fault is None for mark in marks) >= 44
    assert not any(mark.unapproved for mark in marks)
