"""People give the background first, leave out the question mark, and put the name last."""

import pytest
from stand_ins import Plain, play, said

from chimein import Agent

pytestmark = pytest.mark.anyio


@pytest.fixture
def asked():
    return []


@pytest.fixture
def ada(asked):
    def orders(question):
        """Order tracking, parcels and deliveries."""
        asked.append(question)
        return "It is in Leeds."

    return Agent("Ada", delegates=[orders])


@pytest.mark.parametrize(
    ("line", "is_taken"),
    [
        ("the parcel never came, where is order 88", True),
        ("the parcel never came. any idea what happened to order 88", True),
        ("keep missing the parcel van, where is order 88", True),
        ("a customer is asking when order 88 will be delivered", True),
        ("the parcel for order 88 never came, which is annoying", False),
        ("the parcel never came, where did you send order 88", False),
    ],
)
async def test_a_question_to_the_room_may_come_late_in_a_line(open_room, ada, asked, line, is_taken):
    async with open_room(Plain(which="orders", kind="lookup", can="yes"), ada, group=True) as room:
        await play(room, "lee: morning", f"sam: {line}")
    assert bool(asked) == is_taken


@pytest.mark.parametrize(
    ("group", "line", "question"),
    [
        (True, "it is late, can you track my parcel ada", "it is late, can you track my parcel"),
        (True, "ada track the parcel for ada", "track the parcel for ada"),
        (False, "can you track the parcel for little ada", "can you track the parcel for little ada"),
    ],
)
async def test_a_delegate_is_not_sent_the_name_that_called(open_room, ada, asked, group, line, question):
    async with open_room(Plain(which="orders", kind="lookup", can="yes"), ada, group=group) as room:
        await play(room, f"sam: {line}")
    assert asked == [question]


async def test_a_terse_follow_up_goes_where_its_question_went(open_room, ada, asked):
    engine = Plain(which="none", kind="general", follows="assistant", ask="where is the blue parcel")
    async with open_room(engine, ada, group=True) as room:
        await play(room, "sam: ada where is my parcel delivery", "sam: blue one too")
    assert asked[1:] == ["where is the blue parcel"]


async def test_a_claim_to_have_acted_is_caught_when_an_action_was_only_an_outside_chance(open_room):
    class Doubting(Plain):
        async def score(self, request, choices):
            return [0.6, 0.2, 0.2, 0.0] if "general" in choices else None

    async with open_room(Doubting("I've ordered more.", claims="yes"), Agent("Ada")) as room:
        assert said(await play(room, "sam: we need more soap")) == ["Sorry, I can't do that."]
