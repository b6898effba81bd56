"""Asks questions in a room, one to a room, and counts those that reach the right delegate.

    python -m benchmarks.routing QUESTIONS.jsonl DELEGATES.json [--model NAME]

Each line of the first file is `{"question", "to"}`, where `to` is null if no delegate is needed. The second
maps each delegate's name to its description.
"""

import json
from pathlib import Path

import anyio
import typer

from chimein import Agent, Delegate, Runtime


async def destinations(
    questions: list[str], descriptions: dict[str, str], model: str | None
) -> list[str | None]:
    delegates = [
        Delegate(lambda _: "It is done.", name=name, description=text) for name, text in descriptions.items()
    ]
    agent, found = Agent("Ada", delegates=delegates, max_tokens=1), []  # Only the choice matters here.
    async with Runtime(model, group=True) as runtime:
        for number, question in enumerate(questions):
            room = await runtime.room(f"room {number}", [agent])
            jobs = [
                event.to
                async for event in await room.say("sam", f"Ada, {question}")
                if event.type == "delegate"
            ]
            found.append(jobs[0] if jobs else None)
            await room.aclose()
    return found


def main(questions: Path, delegates: Path, model: str | None = None) -> None:
    rows = [json.loads(line) for line in questions.read_text(encoding="utf-8").splitlines()]
    descriptions = json.loads(delegates.read_text(encoding="utf-8"))
    found = anyio.run(destinations, [row["question"] for row in rows], descriptions, model)
    for number, (row, to) in enumerate(zip(rows, found, strict=True), 1):
        if to != row["to"]:
            print(f"Line {number} went to {to}, not {row['to']}: {row['question']}")
    for title, is_delegated in (("To the right delegate", True), ("Rightly to none", False)):
        right = [
            to == row["to"] for row, to in zip(rows, found, strict=True) if bool(row["to"]) == is_delegated
        ]
        print(f"{title}: {sum(right)} of {len(right)}")


if __name__ == "__main__":
    typer.run(main)
