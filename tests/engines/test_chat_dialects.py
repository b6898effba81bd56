"""Stand-ins that refuse and reply as particular servers do."""

import json
import math

import pytest

from chimein import Job, open_engine, parsers
from chimein.agents import tool_user
from chimein.agents.calling import ask
from chimein.engines import Request
from chimein.errors import ApprovalNeededError, RefusedRequestError

pytestmark = pytest.mark.anyio

HELLO = [{"role": "user", "content": "Hello"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
PICTURED = [{"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE]}]
TOOLS = [{"type": "function", "function": {"name": "order", "description": "Orders.", "parameters": {}}}]
CALL = {"index": 0, "id": "abc123def", "function": {"name": "order", "arguments": '{"product": "mug"}'}}


def error(message, status=400, **labels):
    return status, {"error": {"message": message, **labels}}


def openai_reasoning(body):
    if "chat_template_kwargs" in body:
        return error("Unknown parameter: 'chat_template_kwargs'.", param="chat_template_kwargs")
    if "temperature" in body:
        return error(
            "Unsupported value: 'temperature' does not support 0 with this model.", param="temperature"
        )
    if "tools" in body and body.get("reasoning_effort") != "none":
        return error("To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    return None


def groq(body):
    known = {"role", "content", "reasoning", "tool_calls", "tool_call_id"}
    unknown = set().union(*body["messages"]) - known | {"chat_template_kwargs", "stream_options"} & set(body)
    return unknown and error(f"property '{min(unknown)}' is unsupported")


def gemini(body):
    calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
    if calls and calls[0].get("extra_content") != {"google": {"thought_signature": "<s>[A_B]"}}:
        return 400, [{"error": {"code": 400, "message": "Function call is missing a thought_signature."}}]
    return "chat_template_kwargs" in body and (
        400,
        [{"error": {"message": 'Unknown name "chat_template_kwargs"'}}],
    )


def deepseek(body):
    lacking = any("tool_calls" in each and "reasoning_content" not in each for each in body["messages"])
    return lacking and error("The `reasoning_content` in the thinking mode must be passed back to the API.")


def mistral(body):
    extras = {"chat_template_kwargs", "stream_options"} & set(body)
    detail = [{"type": "extra_forbidden", "loc": ["body", name], "input": body[name]} for name in extras]
    return detail and (422, {"object": "error", "message": {"detail": detail}})


def vllm_without_tool_flags(body):
    return "tools" in body and error('"auto" tool choice requires --enable-auto-tool-choice')


def thinks(text):
    return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}


async def generate(engine, messages=HELLO, **options):
    events = []
    assert await engine.generate(Request(messages, **options), events.append)
    return parsers.collect(events)


@pytest.mark.parametrize(
    ("refusal", "first_step"),
    [
        (openai_reasoning, [{"tool_calls": [CALL]}]),
        (groq, [{"reasoning": "Hm."}, {"tool_calls": [CALL]}]),
        (groq, ["<think>Hm.</think>", {"tool_calls": [CALL]}]),
        (
            gemini,
            [{"tool_calls": [{**CALL, "extra_content": {"google": {"thought_signature": "<s>[A_B]"}}}]}],
        ),
        (deepseek, [{"reasoning_content": "Hm."}, {"tool_calls": [CALL]}]),
        (mistral, [thinks("Hm."), {"tool_calls": [CALL]}]),
        (
            vllm_without_tool_flags,
            ['<tool_call>{"name": "order", "arguments": {"product": "mug"}}</tool_call>'],
        ),
    ],
)
async def test_a_turn_and_a_tool_loop_with_a_restart_at_its_approval(model_server, refusal, first_step):
    def order(product: str) -> str:
        """Orders."""
        orders.append(product)
        return "Ordered."

    async def job(plan=None):
        async with await open_engine(url=model_server.url) as engine:
            return await ask(shop, "Order.", Job("j", "room", "Sam", (), engine, str, approved_plan=plan))

    orders, shop = [], tool_user("shop", "Shop.", [order], thinking="low")
    model_server.refusal = refusal
    for pieces in (["Hi."], first_step, ["It is ordered."]):
        model_server.says(*pieces)
    async with await open_engine(url=model_server.url) as engine:
        assert (await generate(engine, thinking="low")).content == "Hi."
    with pytest.raises(ApprovalNeededError) as asked:
        await job()
    assert ((await job(asked.value.plan)).text, orders) == ("It is ordered.", ["mug"])
    last = json.dumps(model_server.requests[-1])
    assert "Orders." in last
    assert "Ordered." in last
    assert "server_fields" not in last


async def test_what_was_refused_stays_out_and_the_rest_stays_in(model_server):
    model_server.refusal = openai_reasoning
    async with await open_engine(url=model_server.url) as engine:
        for tools in (TOOLS, ()):
            model_server.says("Hi.")
            await generate(engine, thinking="high", tools=tools)
    assert len(model_server.requests) == 5
    assert model_server.requests[-1].keys() == {
        "model",
        "messages",
        "stream",
        "stream_options",
        "reasoning_effort",
    }
    assert model_server.requests[-1]["reasoning_effort"] == "high"


async def test_a_field_stays_in_if_leaving_it_out_did_not_help(model_server):
    model_server.replies += [error("Cannot take 'what is the temperature'")] * 2
    model_server.says("Hi.")
    async with await open_engine(url=model_server.url) as engine:
        with pytest.raises(RefusedRequestError):
            await generate(engine)
        await generate(engine)
    assert ["temperature" in body for body in model_server.requests] == [True, False, True]


async def test_an_account_that_may_not_stream_gets_whole_replies(model_server):
    model_server.refusal = lambda body: body["stream"] and error("You must be verified.", param="stream")
    model_server.replies.append({"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 7}})
    async with await open_engine(url=model_server.url) as engine:
        assert ((await generate(engine)).content, engine.usage.prompt_tokens) == ("Hi.", 7)
    assert "stream_options" not in model_server.requests[-1]


@pytest.mark.parametrize(
    ("refusal", "remembered"),
    [
        (error("Invalid content type. image_url is only supported by certain models."), True),
        (error("stand-in is not a multimodal model"), True),
        (error("messages[0].content must be a string"), True),
        (error("image input is not supported - hint: you may need to provide the mmproj", 500), True),
        (error("No endpoints found that support image input", 404), True),
        (error("Invalid image data"), False),
        (error("Too big", 413), False),
    ],
)
async def test_a_refused_image_becomes_a_note(model_server, refusal, remembered):
    model_server.refusal = lambda body: "image_url" in json.dumps(body) and refusal
    async with await open_engine(url=model_server.url) as engine:
        for _ in range(2):
            model_server.requests.clear()
            model_server.says("Hi.")
            assert (await generate(engine, PICTURED)).content == "Hi."
    assert model_server.requests[-1]["messages"] == [{"role": "user", "content": "Look\n[An image]"}]
    assert (len(model_server.requests) == 1) == remembered


async def test_a_model_that_has_seen_an_image_is_not_blinded_by_one_refusal(model_server):
    async with await open_engine(url=model_server.url) as engine:
        for refusals in ([], [400], []):
            model_server.replies += refusals
            model_server.says("Hi.")
            await generate(engine, PICTURED)
    assert model_server.requests[-1]["messages"] == PICTURED


async def test_mistrals_lists_are_reasoning_and_content(model_server):
    model_server.says(thinks("Hm."), {"content": [{"type": "text", "text": "Lis"}]}, "bon.")
    async with await open_engine(url=model_server.url) as engine:
        parsed = await generate(engine)
    assert (parsed.reasoning, parsed.content) == ("Hm.", "Lisbon.")


@pytest.mark.parametrize(
    "calls",
    [
        [{"index": 0, "id": id, "function": {"name": "order", "arguments": {"n": id}}} for id in "ab"],
        [{"id": "", "function": {"name": "order", "arguments": f'{{"n": "{n}"}}'}} for n in "ab"],
        [
            {"index": index, "id": id, "function": {"name": "order", "arguments": piece}}
            for index, id, piece in [(0, "a", '{"n"'), (1, "b", '{"n": "b"}'), (0, "a", ': "a"}')]
        ],
    ],
    ids=["one index", "no index or id", "interleaved, with the name repeated"],
)
async def test_parallel_calls_are_told_apart(model_server, calls):
    model_server.says(*({"tool_calls": [call]} for call in calls))
    async with await open_engine(url=model_server.url) as engine:
        found = (await generate(engine, tools=TOOLS)).tool_calls
    assert [(call.name, call.arguments) for call in found] == [("order", {"n": "a"}), ("order", {"n": "b"})]


@pytest.mark.parametrize(
    ("content", "calls"),
    [
        ('[{"name": "order", "arguments": {"n": 1}}]', 1),
        ('<think>Hm.</think>```json\n{"name": "order", "parameters": {"n": 1}}\n```', 1),
        ('{"name": "Sam", "arguments": {"n": 1}}', 0),
        ('Never write {"name": "order", "arguments": {"n": 1}}', 0),
        ("[]", 0),
    ],
)
async def test_an_answer_that_is_only_a_calls_json_is_that_call(model_server, content, calls):
    model_server.says(*content)
    async with await open_engine(url=model_server.url) as engine:
        parsed = await generate(engine, tools=TOOLS)
    assert [(call.name, call.arguments) for call in parsed.tool_calls] == [("order", {"n": 1})] * calls
    assert parsed.content == ("" if calls else content)


async def test_a_call_that_groq_cannot_read_is_a_malformed_call(model_server):
    model_server.replies.append(error("Failed to call a function.", code="tool_use_failed"))
    async with await open_engine(url=model_server.url) as engine:
        assert len((await generate(engine, tools=TOOLS)).failed_calls) == 1


async def test_a_call_is_demanded_only_after_a_reply_without_one(model_server):
    reminded = [*HELLO, {"role": "assistant", "content": "Done."}, *HELLO]
    async with await open_engine(url=model_server.url) as engine:
        for messages, refusals in ((HELLO, []), (reminded, [error("does not support this tool_choice")])):
            model_server.replies += refusals
            model_server.says({"tool_calls": [CALL]})
            await generate(engine, messages, tools=TOOLS, must_call=True)
    assert [body.get("tool_choice") for body in model_server.requests] == [None, "required", None]


@pytest.mark.parametrize("wrap", [lambda usage: {"usage": usage}, lambda usage: {"x_groq": {"usage": usage}}])
async def test_usage_is_counted_once(model_server, wrap):
    chunk = {"choices": [], **wrap({"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 20}})}
    model_server.replies.append([chunk, {"delta": {"content": "Hi."}, "finish_reason": "stop"}, chunk])
    async with await open_engine(url=model_server.url) as engine:
        await generate(engine)
    assert (engine.usage.prompt_tokens, engine.usage.cached_tokens) == (30, 20)


@pytest.mark.parametrize(("owner", "switched"), [("llamacpp", True), ("sglang", True), ("openai", False)])
async def test_thinking_is_switched_off_on_servers_that_render_a_template(model_server, owner, switched):
    model_server.models = [{"id": "m", "owned_by": owner}]
    model_server.says("Hi.")
    async with await open_engine(url=model_server.url) as engine:
        await generate(engine)
    off = {"enable_thinking": False, "thinking": False}
    assert model_server.requests[0].get("chat_template_kwargs") == (off if switched else None)


async def test_tools_go_in_the_prompt_where_llama_cpp_would_drop_them(model_server):
    model_server.models = [{"id": "m", "owned_by": "llamacpp"}]
    model_server.pages = {"/props": {"chat_template_caps": {"supports_tools": False}}}
    model_server.says('<tool_call>{"name": "order", "arguments": {}}</tool_call>')
    async with await open_engine(url=model_server.url) as engine:
        assert [call.name for call in (await generate(engine, tools=TOOLS)).tool_calls] == ["order"]
    assert "Orders." in model_server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("choices", "listed", "scores"),
    [
        (["weather", "none"], {"we": 0.5, " Weather": 0.1, "none": 0.2, "I": 0.1}, [0.75, 0.25]),
        (["send_mail", "send_text", "none"], {"send": 0.6, "none": 0.4}, None),
        (["yes", "no"], {"<think>": 0.99, "no": 0.01}, None),
        (["yes", "no"], {}, None),
    ],
)
async def test_llama_cpp_scores_words_by_their_first_tokens(model_server, choices, listed, scores):
    model_server.models = [{"id": "m", "owned_by": "llamacpp"}]
    top = [{"token": token, "logprob": math.log(p)} for token, p in listed.items()]
    model_server.replies.append(
        {"choices": [{"logprobs": {"content": [{"top_logprobs": top}]} if top else None}]}
    )
    async with await open_engine(url=model_server.url) as engine:
        assert await engine.score(Request(HELLO), choices) == (scores and pytest.approx(scores))
        assert await engine.score(Request(HELLO), ["</response>", "</silence>"]) is None
    (sent,) = model_server.requests
    assert (sent["max_tokens"], sent["logprobs"], sent["stream"]) == (1, True, False)


OLLAMA = {"id": "m:latest", "owned_by": "library"}


@pytest.mark.parametrize(
    ("card", "pages", "context"),
    [
        (OLLAMA, {"/api/ps": {"models": []}}, 4096),
        (OLLAMA, {"/api/ps": {"models": [{"name": "m:latest", "context_length": 32768}]}}, 32768),
        (
            {"id": "m", "owned_by": "llamacpp"},
            {"/props": {"default_generation_settings": {"n_ctx": 2048}}},
            2048,
        ),
        ({"id": "m", "max_context_length": 32768}, {}, 32768),
        ({"id": "m", "context_window": 4096}, {}, 4096),
        ({"id": "m"}, {}, 8192),
    ],
)
async def test_the_context_is_what_the_server_runs_with_unless_it_is_given(
    model_server, card, pages, context
):
    model_server.models, model_server.pages = [card], pages
    async with await open_engine("m", url=model_server.url) as engine:
        assert engine.context == context
    async with await open_engine("m", url=model_server.url, context=999) as engine:
        assert engine.context == 999
