"""A voice line with no audio and no model: transcripts go in, and what to play comes out."""

import anyio

from chimein import Agent, Runtime, ScriptedEngine
from chimein.voice import Line

SCRIPT = ["</response> First heat the oven, then whisk four eggs with the sugar. Bake it for half an hour."]


async def main() -> None:
    async with Runtime(ScriptedEngine(SCRIPT)) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")])
        events = room.events()
        with Line(room, reports_playback=True) as line:
            line.started("sam")
            line.transcript("sam", "Ada, how do I make a sponge cake?")
            line.stopped("sam")
            async for event in events:
                if event.type == "phrase":
                    print("play:", event.text)
                elif event.type == "response":
                    line.played(1)
                    line.played(2, words=2)
                    line.transcript("sam", "mm-hm")
                    line.transcript("sam", "stop", final=False)
                elif event.type == "interrupted":
                    print("heard:", event.heard)
                    break


anyio.run(main)
