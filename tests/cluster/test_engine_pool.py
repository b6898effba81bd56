import pytest
from nats_servers import free_ports

from chimein.engines import open_engine, pool
from chimein.engines.base import Engine, Request
from chimein.engines.pool import EnginePool
from chimein.errors import ContextOverflowError, EngineError, EngineUnavailableError

pytestmark = pytest.mark.anyio

ROOMS = [f"room {number}" for number in range(30)]


class Member(Engine):
    name, failure, fails_late = "model", None, False

    def __init__(self, url):
        self.url = url

    async def generate(self, request, emit):
        if self.fails_late or not self.failure:
            emit(self.url)
        await self.check()
        self.usage.prompt_tokens += 1
        return True

    async def check(self):
        if self.failure:
            raise self.failure


@pytest.fixture
def members():
    return {url: Member(url) for url in "abc"}


async def open_pool(members):
    async def connect(url):
        await members[url].check()
        return members[url]

    return await EnginePool(list(members), connect).open()


async def placing(engine, agent="Ada"):
    servers = []
    for room in ROOMS:
        await engine.generate(Request([], key=f"{room}\n{agent}\n0"), servers.append)
    return servers


async def test_rooms_spread_out_stick_and_move_only_while_their_server_is_down(members, monkeypatch):
    monkeypatch.setattr(pool, "REST_SECONDS", 0)
    engine = await open_pool(members)
    homes = await placing(engine)
    assert set(homes) == set(members)
    assert await placing(engine, "Bob") == homes
    members["a"].failure = EngineError("down")
    await engine.check()
    assert [new != old for new, old in zip(await placing(engine), homes, strict=True)] == [
        h == "a" for h in homes
    ]
    members["a"].failure = None
    assert await placing(engine) == homes
    assert engine.usage.prompt_tokens == 4 * len(ROOMS)


async def test_a_server_that_was_down_at_the_start_rests_and_then_joins(members):
    members["a"].failure = EngineError("down")
    engine = await open_pool(members)
    members["a"].failure = None
    assert "a" not in await placing(engine)
    members["b"].failure = members["c"].failure = EngineError("down")
    members["a"].name = "other"
    with pytest.raises(EngineError, match="come up with other"):
        await placing(engine)
    members["a"].name = "model"
    assert set(await placing(engine)) == {"a"}


@pytest.mark.parametrize(
    ("failure", "late"), [(EngineError("cut"), True), (ContextOverflowError("long"), False)]
)
async def test_a_begun_reply_or_an_overlong_prompt_is_not_sent_elsewhere(members, failure, late):
    engine = await open_pool(members)
    home = members[(await placing(engine))[0]]
    home.failure, home.fails_late, heard = failure, late, []
    with pytest.raises(type(failure)):
        await engine.generate(Request([], key=ROOMS[0]), heard.append)
    assert heard == [home.url] * late


async def test_a_pool_needs_a_live_server_and_one_model(members):
    members["a"].name = "other"
    with pytest.raises(EngineError, match="model and other"):
        await open_pool(members)
    engine = await open_pool({"b": members["b"]})
    members["b"].failure = EngineError("b is down")
    for call in (engine.check(), open_pool({"b": members["b"]})):
        with pytest.raises(EngineError, match="b is down"):
            await call


@pytest.mark.parametrize(("waits", "soonest"), [((9, 4), 4), ((9, None), None)])
async def test_a_pool_is_worth_asking_again_when_any_of_its_servers_is(members, waits, soonest):
    members["a"].failure = EngineError("Cannot connect to http://a/v1")
    engine = await open_pool(members)
    members["b"].failure, members["c"].failure = (EngineUnavailableError("Busy.", wait) for wait in waits)
    with pytest.raises(EngineUnavailableError) as failure:
        await placing(engine)
    assert "http" not in str(failure.value)
    members["a"].failure, members["a"].name = None, "other"
    with pytest.raises(EngineUnavailableError) as failure:
        await placing(engine)
    assert failure.value.retry_after == soonest


async def test_urls_with_commas_make_a_pool(model_server):
    model_server.says("Hello.")
    async with await open_engine(url=f"http://127.0.0.1:{free_ports(1)[0]}/v1, {model_server.url}") as engine:
        assert await engine.generate(Request([{"role": "user", "content": "hi"}]), lambda event: None)
    assert (engine.name, len(model_server.requests)) == ("stand-in", 1)
