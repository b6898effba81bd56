"""JoyVL's side of `on_vllm`, run in its environment: its own session loop, with each line as a query."""

import asyncio
import json
import sys
from importlib import import_module

from benchmarks.server_joyvl import JOYVL, make_importable


async def play(url, model, nonce, turns):
    backend = import_module(f"{JOYVL}.bridges.backend").OpenAIBackend(url, model)
    config = import_module(f"{JOYVL}.serving.config").InteractionConfig()

    class Decided:
        """Has the server write as many tokens as the given output holds, and returns that output."""

        async def generate(self, messages, **options):
            messages[0]["content"] = f"{nonce} {messages[0]['content']}"
            options["extra_body"]["ignore_eos"] = True
            return self.output, (await backend.generate(messages, **options | {"max_tokens": self.tokens}))[1]

    decided = Decided()
    session = import_module(f"{JOYVL}.serving.session").InteractionSession("bench", config, decided)
    for line, decided.output, decided.tokens in turns:
        await session.step([], ": ".join(line))
    await backend.aclose()
    return len(turns)


if __name__ == "__main__":
    task = json.load(sys.stdin)
    make_importable(task.pop("code"))
    print(asyncio.run(play(**task)))
