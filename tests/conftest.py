import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def small_model():
    return "HuggingFaceTB/SmolLM2-135M-Instruct"


class ModelServer(ThreadingHTTPServer):
    """A stand-in model server on loopback. Each POST takes the next of `replies`:

    a status code, "hang", "ping" (keep-alives alone), a JSON object, or a list of streamed choices
    (where None drops the connection).
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.replies, self.requests = [{"id": "stand-in"}], [], []
        self.stopping = threading.Event()

    def says(self, *pieces, finish="stop"):
        deltas = [{"content": piece} if isinstance(piece, str) else piece for piece in pieces]
        self.replies.append([*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}])


class ModelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps({"data": self.server.models}))

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        match reply := self.server.replies.pop(0):
            case "hang":
                self.server.stopping.wait(30)
            case "ping":
                self.send(200, "", "text/event-stream")
                with suppress(OSError):
                    while not self.server.stopping.wait(0.1):
                        self.wfile.write(b": ping\n\n")
            case int():
                self.send(reply, '{"error": "on fire"}')
            case dict():
                self.send(reply.get("status", 200), json.dumps(reply))
            case list():
                chunks = [json.dumps({"choices": [choice]}) for choice in reply if choice]
                chunks += ["[DONE]"] * (None not in reply)
                self.send(200, "".join(f"data: {chunk}\n\n" for chunk in chunks), "text/event-stream")

    def send(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model_server(monkeypatch):
    monkeypatch.setattr("chimein.engines.http.RETRY_WAITS", (0, 0))
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stopping.set()
        server.shutdown()
