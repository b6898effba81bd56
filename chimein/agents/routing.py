"""Choosing a delegate for a question."""

from chimein.agents.agent import Agent


async def choose_delegate(agent: Agent, question: str) -> str | None:
    """The delegate whose description and examples share most words with the question, if any does."""
    words = set(question.casefold().split())
    shared = {
        name: len(words & set(" ".join([name, delegate.description, *delegate.examples]).casefold().split()))
        for name, delegate in agent.delegates_by_name.items()
    }
    return max(shared, key=shared.__getitem__) if any(shared.values()) else None
