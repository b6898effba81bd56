"""The peers' side of `overhead`, run in their environment. Each keeps the conversation and answers a line."""

import asyncio
import json
import sys
import time
from dataclasses import dataclass


async def autogen(lines, history, reply, folder):
    from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler
    from autogen_core.model_context import UnboundedChatCompletionContext
    from autogen_core.models import AssistantMessage, UserMessage

    @dataclass
    class Said:
        speaker: str
        text: str

    async def model(messages):
        return reply

    class Ada(RoutedAgent):
        def __init__(self):
            super().__init__("Ada")
            self.context = UnboundedChatCompletionContext()

        @message_handler
        async def hear(self, message: Said, ctx: MessageContext) -> Said:
            await self.context.add_message(UserMessage(content=message.text, source=message.speaker))
            text = await model(await self.context.get_messages())
            await self.context.add_message(AssistantMessage(content=text, source="Ada"))
            return Said("Ada", text)

    runtime = SingleThreadedAgentRuntime()
    await Ada.register(runtime, "ada", Ada)
    runtime.start()
    for index, line in enumerate(lines):
        if index == history:
            began = time.process_time()
        assert (await runtime.send_message(Said(*line), AgentId("ada", "bench"))).text == reply
    seconds = time.process_time() - began
    await runtime.stop()
    return seconds


async def langgraph(lines, history, reply, folder):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(MessagesState).add_node("ada", lambda state: {"messages": [("ai", reply)]})
    thread = {"configurable": {"thread_id": "bench"}}
    asked = [("user", f"{speaker}: {text}") for speaker, text in lines]
    with SqliteSaver.from_conn_string(f"{folder}/peer.db") as saver:
        graph = builder.add_edge(START, "ada").compile(checkpointer=saver)
        # The history goes in at once: turn by turn, it would take minutes.
        earlier = [message for ask in asked[:history] for message in (ask, ("ai", reply))]
        graph.invoke({"messages": earlier[:-1]}, thread)
        began = time.process_time()
        for ask in asked[history:]:
            assert graph.invoke({"messages": [ask]}, thread)["messages"][-1].content == reply
        return time.process_time() - began


if __name__ == "__main__":
    task = json.load(sys.stdin)
    peer = {"autogen": autogen, "langgraph": langgraph}[task.pop("peer")]
    print(asyncio.run(peer(**task)) / (len(task["lines"]) - task["history"]))
