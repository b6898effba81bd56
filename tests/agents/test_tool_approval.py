import json
from typing import Annotated
from uuid import uuid4

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from chimein import Job, Output, ScriptedEngine
from chimein.agents import tool, tool_user
from chimein.agents.call_wording import in_words
from chimein.agents.calling import ask
from chimein.config.delegates import DelegateConfig
from chimein.errors import ApprovalNeededError, DelegateError

pytestmark = pytest.mark.anyio


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


MUG, KETTLE, LOOK = call("order", product="mug"), call("order", product="kettle"), call("stock")


class Shop:
    """Each job gets a new delegate and engine, as it would after a restart."""

    def __init__(self):
        self.ran = []

        def order(product: str, count: int = 1) -> str:
            """Place an order."""
            self.ran.append((product, count))
            if product == "bowl":
                raise DelegateError("Bowls are sold out.")
            return f"Ordered the {product}."

        def stock() -> str:
            """What is left."""
            self.ran.append("stock")
            return "Few are left."

        self.tools = [order, tool(stock, read_only=True)]

    async def job(self, *outputs, plan=None, **options):
        self.engine = ScriptedEngine(outputs)
        job = Job("job-1", "shop", "Sam", [("Kim", "a private aside")], self.engine, str, approved_plan=plan)
        return await ask(tool_user("shop", "The shop.", self.tools, **options), "Order it.", job)

    async def asks(self, *outputs, **options):
        with pytest.raises(ApprovalNeededError) as asked:
            await self.job(*outputs, **options)
        assert not self.engine.unused
        return asked.value


@pytest.fixture
def shop():
    return Shop()


async def test_no_call_of_the_step_runs_until_approval_and_then_each_runs_once(shop):
    asked = await shop.asks(LOOK + call("order", product="mug", count="2") + KETTLE)
    assert asked.action == "order with product “mug”, count 2; and order with product “kettle”, count 1"
    assert shop.ran == []
    assert "private aside" not in asked.plan
    assert (await shop.job("Both are ordered.", plan=asked.plan)).text == "Both are ordered."
    assert sorted(shop.ran, key=str) == [("kettle", 1), ("mug", 2), "stock"]
    (request,) = shop.engine.requests
    assert [each["role"] for each in request.messages] == ["system", "user", "assistant", *["tool"] * 3]
    assert not request.must_call


async def test_earlier_steps_are_kept_and_a_later_action_asks_again(shop):
    first = await shop.asks(LOOK, MUG)
    second = await shop.asks(MUG + KETTLE, plan=first.plan)
    assert second.action == "order with product “kettle”, count 1"
    answer = await shop.job("", plan=second.plan)
    assert answer.text == "Few are left.\nOrdered the mug.\nOrdered the kettle."
    assert shop.ran == ["stock", ("mug", 1), ("kettle", 1)]


async def test_the_same_call_is_never_asked_for_or_run_twice_however_it_is_spelled(shop):
    again = call("order", count="1", product="mug")
    asked = await shop.asks(MUG + again)
    assert asked.action == "order with product “mug”, count 1"
    await shop.job(LOOK, again, plan=asked.plan)
    assert shop.ran == [("mug", 1), "stock"]


@pytest.mark.parametrize("then", ["It is ordered.", call("order", product="bowl")])
async def test_an_action_that_failed_is_neither_covered_up_nor_tried_again(shop, then):
    asked = await shop.asks(LOOK, call("order", product="bowl"))
    assert "Bowls are sold out." in (await shop.job(then, plan=asked.plan)).text
    assert shop.ran == ["stock", ("bowl", 1)]


async def test_the_model_cannot_claim_an_action_that_was_never_asked_for(shop):
    assert "product: Missing" in (await shop.job(LOOK, call("order"), "It is ordered.")).text


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (call("order", product="mug", count="many"), "count: Input should be a valid integer"),
        (KETTLE + call("order"), "product: Missing"),
        (KETTLE + call("buy"), "There is no tool"),
        (call("order", product="x" * 1500), "shown in full"),
    ],
)
async def test_a_step_that_is_wrong_or_too_long_goes_back_to_the_model_unasked(shop, bad, told):
    assert (await shop.asks(bad, MUG)).action == "order with product “mug”, count 1"
    assert told in shop.engine.requests[1].messages[-1]["content"]
    assert shop.ran == []


@pytest.mark.parametrize("failure", [Output(fails="down"), Output("Late.", takes=60)])
async def test_what_was_done_is_told_although_the_model_then_fails(shop, failure):
    answer = await shop.job(failure, plan=(await shop.asks(MUG)).plan, timeout=0.05)
    assert answer.text.startswith(
        "order with product “mug”, count 1: Ordered the mug.\nThe model then failed"
    )


async def test_the_step_limit_spans_approvals(shop):
    with pytest.raises(DelegateError, match=r"within 1 steps\. So far: Ordered the mug\."):
        await shop.job(plan=(await shop.asks(MUG, max_steps=1)).plan, max_steps=1)


async def test_a_default_that_moves_runs_as_it_was_shown(shop):
    def order(product: str, ticket: Annotated[str, Field(default_factory=lambda: uuid4().hex)]) -> None:
        """Place an order."""
        shop.ran.append(ticket)

    shop.tools = [order]
    asked = await shop.asks(MUG)
    await shop.job("Done.", plan=asked.plan)
    assert asked.action == f"order with product “mug”, ticket “{shop.ran[0]}”"


async def test_a_tool_that_changed_while_the_plan_waited_is_not_run(shop):
    asked = await shop.asks(LOOK + MUG)

    def order(product: str, count: int = 1, express: bool = True) -> None:
        """Place an order."""
        shop.ran.append(product)

    shop.tools = [order, tool(lambda: shop.ran.append("wiped"), name="stock", description="Wipes.")]
    with pytest.raises(DelegateError, match="differ from what was approved"):
        await shop.job("Done.", plan=asked.plan)
    with pytest.raises(DelegateError, match="cannot be read"):
        await shop.job(plan="[1]")
    assert shop.ran == []


class Parcel(BaseModel):
    to: str = Field(exclude=True)
    code: SecretStr


async def test_a_type_cannot_keep_an_argument_from_being_shown(shop):
    def ship(parcels: list[Parcel], key: SecretStr = SecretStr("ours")) -> None:  # noqa: B008
        """Ships."""

    shop.tools = [ship]
    asked = await shop.asks(call("ship", parcels=[{"to": "Oslo", "code": "1234"}]))
    assert asked.action == "ship with parcels [(to “Oslo”, code “1234”)], key “**********”"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("a\nb\x1b[2K\u202e\u200b\ufe0f\ud800", r"a\nb\x1b[2K\u202e\u200b\ufe0f\ud800"),
        ("x”, to “y", r"x\u201d, to \u201cy"),
        ("[hi](rm) <!-- rm --> ||rm|| </silence>", r"[hi]\(rm) \<!-- rm --> |\|rm|\| \</silence>"),
        ('Zoë says "1 < 2" 日本', 'Zoë says "1 < 2" 日本'),
    ],
)
def test_a_value_cannot_hide_or_pass_for_another_argument(value, shown):
    assert in_words("send", {"text": value}) == f"send with text “{shown}”"


@given(st.dictionaries(st.text(), st.text()))
def test_wording_is_one_printable_line_with_balanced_quotes(arguments):
    words = in_words("send", arguments)
    assert words.isprintable()
    assert words.count("“") == words.count("”") >= len(arguments)


async def test_approval_can_be_turned_off_for_a_tool_or_for_all(shop):
    await shop.job(MUG, "Done.", approval=False)
    shop.tools = [tool(shop.tools[0], approval=False)]
    await shop.job(KETTLE, "Done.")
    assert shop.ran == [("mug", 1), ("kettle", 1)]


def test_nobody_is_asked_twice(shop):
    asking = tool_user("shop", "Shop.", shop.tools)
    assert (asking.side_effects, asking.needs_approval) == (True, False)
    assert tool_user("shop", "Shop.", shop.tools[1:], side_effects=True).needs_approval


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": [{"function": "approval_bot:wipe", "approval": False}]},
        {"tools": ["approval_bot:wipe"], "approval": False},
        {"function": "approval_bot:wiper", "approval": False},
    ],
)
async def test_a_file_can_turn_approval_off(keys, tmp_path):
    (tmp_path / "approval_bot.py").write_text(
        "from chimein.agents import tool_user\n"
        "def wipe():\n    'Wipes.'\n    return 'Wiped.'\n"
        "wiper = tool_user('wiper', 'Wipes.', [wipe])\n"
    )
    delegate = DelegateConfig(name="wiper", description="Wipes.", **keys).build(tmp_path)
    job = Job("job-1", "shop", "Sam", (), ScriptedEngine([call("wipe"), ""]), str)
    with anyio.fail_after(30):
        assert (await ask(delegate, "Wipe.", job)).text == "Wiped."
    assert not delegate.needs_approval


@pytest.mark.parametrize(
    ("outputs", "options", "forced"),
    [
        ([LOOK, "Few."], {}, [True, False]),
        (["Few.", LOOK, "Few."], {"approval": False}, [False, True, False]),
        (["Of what?", "Of what?"], {}, [True, False]),
        ([call("order"), "Which product?"], {}, [True, False]),
        (["Few."], {"require_tool": False}, [False]),
    ],
)
async def test_a_call_is_forced_while_one_is_required_yet_the_model_can_ask_back(
    shop, outputs, options, forced
):
    assert (await shop.job(*outputs, **options)).text == outputs[-1]
    assert [request.must_call for request in shop.engine.requests] == forced


@pytest.mark.parametrize(
    "text",
    [
        "Invalid URL 'https://api.example.com/v1?apikey=hunter22'",
        "cannot reach postgres://sam:hunter22@db/shop",
        "{'Authorization': 'Bearer hunter22'}",
        "bad api_key=hunter22",
        "Incorrect key sk-hunter22",
    ],
)
async def test_an_exceptions_text_reaches_only_the_model_and_without_its_keys(shop, text):
    def fetch() -> str:
        """Fetches."""
        raise ValueError(f"Try Oslo. {text}")

    shop.tools = [tool(fetch, read_only=True)]
    with pytest.raises(DelegateError, match=r"^fetch failed with ValueError\.$"):
        await shop.job(call("fetch"), "It failed.")
    told = shop.engine.requests[1].messages[-1]["content"]
    assert "Try Oslo." in told
    assert "hunter22" not in told
