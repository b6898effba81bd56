"""Writing turns out with the model's control tokens."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chimein.errors import InputError
from chimein.prompts.deepseek_v41 import passages
from chimein.prompts.deepseek_v41.prompt import Marker, Prompt
from chimein.prompts.deepseek_v41.request import Request, Tool, ToolCall, to_json
from chimein.prompts.deepseek_v41.turns import Pieces, Turn, invites_answer, joined, last_question, turns_of

BOS = Marker("<｜begin▁of▁sentence｜>")
EOS = Marker("<｜end▁of▁sentence｜>")
SYSTEM = Marker("<｜System｜>")
USER = Marker("<｜User｜>")
ASSISTANT = Marker("<｜Assistant｜>")
THINK = Marker("<think>")
END_THINK = Marker("</think>")
DSML = Marker("｜DSML｜")

_MARKER_IN_PASSAGE = re.compile(f"({DSML}|{THINK}|{END_THINK})")


def encode(
    messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]] | None = None, **options: Any
) -> Prompt:
    """Write a conversation as a prompt. docs/parsers.md lists the options.

    Raises:
        InputError: A `ValueError`, for a bad message, tool or option.
        MissingExtraError: Thinking or tools were asked for without the `deepseek` extra.
    """
    try:
        return Prompt.join(
            _conversation(Request.checked(messages=messages, tools=tools or [], options=options))
        )
    except RecursionError:
        raise InputError("A tool or a call's arguments nest too deeply to be written as JSON.") from None


def _conversation(request: Request) -> Iterator[str]:
    options, turns = request.options, turns_of(request)
    thinking = options.effort is not None
    forgets = options.drop_thinking and not request.tools
    if thinking and forgets:
        question = last_question(turns)
        turns = [turn for index, turn in enumerate(turns) if turn.role != "developer" or index >= question]
    # Reasoning is written only after this turn.
    thinks_from = (last_question(turns) if forgets else -1) if thinking else len(turns)

    yield BOS
    if thinking or turns[0].role == "system":
        yield SYSTEM
    if thinking:
        yield str(options.effort).join(passages.around_effort())
    for index, turn in enumerate(turns):
        is_last = index == len(turns) - 1
        continued = is_last and bool(options.continue_final_message)
        if turn.role == "assistant":
            yield from _assistant(turn, with_reasoning=index > thinks_from, continued=continued)
        else:
            yield from _other_role(turn, first=index == 0)
        if is_last:
            lone_system = index == 0 and turn.role == "system"
            answer_follows = options.add_generation_prompt and not continued and not lone_system
        else:
            answer_follows = invites_answer(index, turn) and turns[index + 1].role == "assistant"
        if answer_follows:
            yield from (ASSISTANT, THINK if index >= thinks_from else END_THINK)


def _other_role(turn: Turn, *, first: bool) -> Iterator[str]:
    if turn.role != "system":
        yield USER
    elif not first:
        yield SYSTEM
    yield from turn.content
    if turn.tools:
        yield from ("\n\n", *_tools(turn.tools))


def _tools(tools: list[Tool]) -> Pieces:
    before, after = (
        [
            Marker(piece) if index % 2 else piece
            for index, piece in enumerate(_MARKER_IN_PASSAGE.split(passage))
        ]
        for passage in passages.around_tools()
    )
    return [*before, "\n".join(tool.line for tool in tools), *after]


def _assistant(turn: Turn, *, with_reasoning: bool, continued: bool) -> Iterator[str]:
    if with_reasoning:
        yield turn.reasoning
        still_reasoning = continued and turn.reasoning and not any(turn.content) and not turn.calls
        if not still_reasoning:
            yield END_THINK
    yield from turn.content
    if turn.calls:
        yield "\n\n"
        yield from _tag("calls", "", ["\n", *joined("\n", map(_invoke, turn.calls)), "\n"])
    if not continued:
        yield EOS


def _invoke(call: ToolCall) -> Pieces:
    parameters = (_parameter(key, value) for key, value in call.function.parameters.items())
    return _tag("invoke", f' name="{call.function.name}"', ["\n", *joined("\n", parameters), "\n"])


def _parameter(key: str, value: Any) -> Pieces:
    is_string = isinstance(value, str)
    attributes = f' name="{key}" string="{to_json(is_string)}"'
    return _tag("parameter", attributes, [value if is_string else to_json(value)])


def _tag(name: str, attributes: str, inside: Pieces) -> Pieces:
    return ["<", DSML, f" {name}{attributes}>", *inside, "</", DSML, f" {name}>"]
