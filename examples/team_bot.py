"""A team's bot: tickets, a docs search, reminders, a deploy that waits for approval, and build alerts.

Run `python examples/team_bot.py [STORE]`, and type `speaker: text`. A line from `ci` stands for a webhook.
"""

import re
import sys

import anyio

from chimein import Agent, Delegate, Runtime, reminders
from chimein.agents.keywords import stems
from chimein.runtime.subscription import Subscription

TICKETS = {
    "PAY-101": "(retry failed charges) is in progress, assigned to lee, with high priority",
    "PAY-102": "(refund emails) is open, assigned to priya",
    "PAY-103": "(the CSV export) is closed, fixed by tom",
}
DOCS = [
    "To roll back a release, run `shipit rollback`. A rollback takes about 4 minutes.",
    "Priya is on call this week.",
    "The API rate limit is 600 requests a minute, or 3000 for enterprise.",
    "The deploy freeze: no deploys on Friday after 14:00.",
    "To rotate an API key, run `vaultctl rotate api-key`.",
]


def search(question: str, lines: list[str]) -> str | None:
    best = max(lines, key=lambda line: len(stems(line) & stems(question)))
    return best if stems(best) & stems(question) else None


def tickets(question: str) -> str:
    """Looks up bug tickets such as PAY-101: status, assignee and priority."""
    if numbers := re.findall(r"\b\d{3}\b", question):
        return " ".join(f"PAY-{n} {TICKETS.get(f'PAY-{n}', 'does not exist')}." for n in numbers)
    return search(question, [f"{key} {text}." for key, text in TICKETS.items()]) or "No ticket matches."


def docs(question: str) -> str:
    """Searches the team's docs and runbooks: on-call rota, rollback, deploy freeze, API rate limits, keys."""
    return search(question, DOCS) or "The docs say nothing about that."


def deploy(question: str) -> str:
    """Deploys a service to staging or production."""
    if wanted := re.search(r"([\w-]+)(?: service)? to (staging|prod)", question, re.IGNORECASE):
        return f"Deployed {wanted[1]} to {wanted[2]}."  # A real one would start the pipeline.
    return 'Nothing was deployed. Name a service and a place, as in "deploy web to staging".'


delegates = [tickets, docs, reminders, Delegate(deploy, side_effects=True)]
ada = Agent(
    "Ada", "Help the team (sam, lee, priya and tom). Be brief, and invent nothing.", delegates=delegates
)


async def relay(events: Subscription) -> None:
    async for event in events:
        if event.type in ("message", "response", "delegate", "error") and event.text:
            print(f"{getattr(event, 'speaker', 'Ada')}: {event.text}", flush=True)


async def main(store: str = "team.db", model: str | None = None) -> None:
    async with Runtime(model, store=store) as runtime, anyio.create_task_group() as tasks:
        room = await runtime.room("team", [ada], group=True)
        tasks.start_soon(relay, room.events())
        while line := await anyio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True):
            speaker, _, text = map(str.strip, line.partition(":"))
            if speaker and text:
                await (room.notify(text) if speaker == "ci" else room.say(speaker, text))
                await room.settled()
        await room.aclose()


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:3])
