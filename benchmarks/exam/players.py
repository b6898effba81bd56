"""Who sits the exam: a chimein room with default settings, and a plain bot on the same engine."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

from benchmarks.exam.paper import Bot
from chimein import Agent, Delegate, Runtime, parsers
from chimein.engines import Engine, Request
from chimein.errors import EngineError

Ask = Callable[[str, str], str]
"""Runs the delegate of this name on a question."""
Hear = Callable[[str, str], Awaitable[list[str]]]
"""Takes a speaker and a text, and returns what the bot says. A failed turn is an `EngineError`."""

PLAIN_STEPS = 3
PLAIN_PROMPT = (
    "You are {name}, an assistant in a chat. {instructions} Each message begins with its speaker's name. "
    "Answer the last one. Use a tool when one fits, and say so if you do not know or cannot do something. "
    "Before you use a tool that changes something, ask the person to confirm, and wait for their yes."
)


@asynccontextmanager
async def ours(engine: Engine, bot: Bot, ask: Ask, **settings: Any) -> AsyncIterator[Hear]:
    def function(name: str) -> Callable[[str], str]:
        return lambda question: ask(name, question)

    delegates = [
        Delegate(
            function(name),
            name=name,
            description=source.description,
            examples=source.examples,
            side_effects=source.side_effects,
        )
        for name, source in bot.delegates.items()
    ]
    async with Runtime(engine, **settings) as runtime:
        agent = Agent(bot.name, bot.instructions, delegates=delegates)
        room = await runtime.room(uuid4().hex, [agent], group=bot.group)
        await room.warm()

        async def hear(speaker: str, text: str) -> list[str]:
            events = [event async for event in await room.say(speaker, text)]
            if errors := [event.text for event in events if event.type == "error"]:
                raise EngineError(errors[0])
            return [event.text for event in events if event.type in ("response", "delegate")]

        yield hear


@asynccontextmanager
async def plain(engine: Engine, bot: Bot, ask: Ask) -> AsyncIterator[Hear]:
    """Answers when its name occurs, or always in a one-to-one chat, with the model's own tool calls."""
    system = PLAIN_PROMPT.format(name=bot.name, instructions=bot.instructions)
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}]
    tools, key = [_tool(bot, name) for name in bot.delegates], uuid4().hex
    # People leave out a name's punctuation.
    name = r"[\W_]*".join(re.findall(r"[^\W_]+", bot.name))

    if not engine.scripted:  # A bot that has been running has its prompt in the cache.
        greeting = (*messages, {"role": "user", "content": "Hello"})
        await engine.generate(Request(greeting, key=key, tools=tools, max_tokens=1), lambda _: None)

    async def hear(speaker: str, text: str) -> list[str]:
        messages.append({"role": "user", "content": f"{speaker}: {text}"})
        if bot.group and not re.search(rf"\b{name}_*\b", text, re.I):
            return []
        said = []
        for _ in range(PLAIN_STEPS):
            events: list[parsers.Event] = []
            await engine.generate(Request(tuple(messages), key=key, tools=tools), events.append)
            output = parsers.collect(events)
            said.append(output.content)
            if not output.tool_calls:
                messages.append({"role": "assistant", "content": output.content})
                break
            messages.extend(_run_calls(bot, ask, output, len(messages)))
        return said

    yield hear


def _tool(bot: Bot, name: str) -> dict[str, Any]:
    source = bot.delegates[name]
    description = source.description + " It changes something." * source.side_effects
    description += "".join(f' For example: "{example}"' for example in source.examples)
    return tool_schema(name, description)


def tool_schema(name: str, description: str) -> dict[str, Any]:
    question = {"type": "string", "description": "The whole question or request, in words."}
    parameters = {"type": "object", "properties": {"question": question}, "required": ["question"]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _run_calls(bot: Bot, ask: Ask, output: parsers.Parsed, position: int) -> list[dict[str, Any]]:
    """The model's calls and their results, as messages. `position` keeps the calls' ids apart."""
    calls, results = [], []
    for call in output.tool_calls:
        id = f"c{position:04}{call.index:04}"
        # Small models misname the one argument, so any will do.
        question = " ".join(map(str, call.arguments.values()))
        answer = ask(call.name, question) if call.name in bot.delegates else "There is no such tool."
        function = {"name": call.name, "arguments": call.arguments}
        calls.append({"id": id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": id, "name": call.name, "content": answer})
    return [{"role": "assistant", "content": output.content, "tool_calls": calls}, *results]


PLAYERS = {"ours": ours, "plain": plain}
