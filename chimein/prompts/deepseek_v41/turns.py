"""Regrouping messages into the turns that the model knows, where there is no tool role."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from chimein.errors import InputError
from chimein.prompts.deepseek_v41.prompt import Marker
from chimein.prompts.deepseek_v41.request import (
    Message,
    Request,
    TextPart,
    Tool,
    ToolCall,
    ToolReference,
)

Pieces = list[str]


@dataclass
class Turn:
    role: str
    content: Pieces
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    only_results: bool = False


def joined(separator: str, groups: Iterable[Pieces]) -> Pieces:
    """Like `str.join`, but markers stay markers."""
    return [piece for group in groups for piece in (separator, *group)][1:]


def turns_of(request: Request) -> list[Turn]:
    turns: list[Turn] = []
    unplaced_tools = [tool for tool in request.tools if not tool.deferred]
    call_order: dict[str | None, int] = {}
    for from_user, run in groupby(request.messages, lambda message: message.role in ("user", "tool")):
        if from_user:
            turns += _user_turns(list(run), call_order, request)
            continue
        for message in run:
            turn = Turn(message.role, _content(message, request), message.reasoning or "")
            if message.role == "assistant" and message.tool_calls:
                turn.calls = message.tool_calls
                call_order = {call.id: index for index, call in enumerate(turn.calls) if call.id}
            elif message.role == "system":
                turn.tools, unplaced_tools = unplaced_tools, []
            elif message.role == "developer" and not any(turn.content):
                raise InputError("A developer message cannot be empty.")
            turns.append(turn)
    return [Turn("system", [], tools=unplaced_tools), *turns] if unplaced_tools else turns


def last_question(turns: list[Turn]) -> int:
    """Where the exchange that is still going on began, or -1."""
    asking = (i for i, turn in enumerate(turns) if invites_answer(i, turn) and not turn.only_results)
    return max(asking, default=-1)


def invites_answer(index: int, turn: Turn) -> bool:
    return turn.role != "assistant" and not (turn.role == "system" and index == 0)


def _user_turns(run: list[Message], call_order: dict[str | None, int], request: Request) -> Iterator[Turn]:
    """One turn for a run of user and tool messages, then the schemas of any tools that it refers to."""
    results = [message for message in run if message.role == "tool"]
    in_call_order = iter(sorted(results, key=lambda result: call_order.get(result.tool_call_id, 0)))
    blocks = [
        [Marker("<tool_result>"), *_content(next(in_call_order), request), Marker("</tool_result>")]
        if message.role == "tool"
        else _content(message, request)
        for message in run
    ]
    yield Turn("user", joined("\n\n", blocks), only_results=len(results) == len(run))
    names = [part.name for message in run for part in message.parts if isinstance(part, ToolReference)]
    if names and request.tools:
        lines = {tool.function["name"]: tool.line for tool in request.tools}
        if unknown := [name for name in names if name not in lines]:
            raise InputError(f"A tool_reference names {unknown[0]!r}, which is not among the tools.")
        yield Turn("system", ["\n\n### Updated Tool Schemas\n\n", "\n".join(lines[name] for name in names)])


def _content(message: Message, request: Request) -> Pieces:
    pieces: Pieces = []
    for part in message.parts:
        if isinstance(part, TextPart):
            pieces.append(part.text)
        else:
            pieces.append(
                part.name if isinstance(part, ToolReference) else Marker(request.options.image_token)
            )
    return joined("\n\n", ([piece] for piece in pieces))
