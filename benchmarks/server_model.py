"""An instant model behind OpenAI's chat call, for both servers to use. It costs next to nothing.

A frame's bytes are the script: the model writes out whatever follows `SAY:` in the newest one.
"""

import asyncio
import base64
import json
import re
import sys

NAME = "instant"
FRAME_BYTES = 3000
_DATA = b"data:image/jpeg;base64,"


def frame(output: str) -> str:
    return (_DATA + base64.b64encode(f"SAY:{output}".encode().ljust(FRAME_BYTES, b"\0"))).decode()


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The head and body of an HTTP request or response that states its length."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


def _output(body: bytes) -> str:
    if b"</silence>" not in body:  # Without the protocol's rules, it is a request for a summary.
        return "Nothing much happened."
    start = body.rfind(_DATA) + len(_DATA)
    return base64.b64decode(body[start : body.index(b'"', start)])[4:].rstrip(b"\0").decode()


def _reply(head: bytes, body: bytes) -> tuple[str, str]:
    if head.startswith(b"GET"):
        return "application/json", json.dumps({"data": [{"id": NAME, "max_model_len": 32768}]})
    said = {"role": "assistant", "content": _output(body)}
    streams = re.search(rb'"stream": ?true', body[:300] + body[-300:])
    choice = {"index": 0, "delta" if streams else "message": said, "finish_reason": "stop"}
    whole = json.dumps({"id": "1", "created": 0, "model": NAME, "choices": [choice]})
    if streams:
        return "text/event-stream", f"data: {whole}\n\ndata: [DONE]\n\n"
    return "application/json", whole


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            kind, body = _reply(*await read_message(reader))
            head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())
    except asyncio.IncompleteReadError, ConnectionError:
        writer.close()


async def _serve(port: int) -> None:
    server = await asyncio.start_server(_converse, "127.0.0.1", port, limit=1 << 20, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
