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

    a status code, "hang", "ping" (keep-alives alone), a JSON object (which may give its `status`),
    a tuple of status, JSON and headers, or a list of streamed choices and whole chunks (where None drops
    the connection). If `refusal` gives one of those for the request's body, that is sent instead.
    `pages` has the JSON for paths outside /v1.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.replies, self.requests = [{"id": "stand-in"}], [], []
        self.refusal, self.pages = lambda body: None, {}
        self.stopping = threading.Event()

    def says(self, *pieces, finish="stop"):
        deltas = [{"content": piece} if isinstance(piece, str) else piece for piece in pieces]
        self.replies.append([*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}])


class ModelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps(self.server.pages.get(self.path, {"data": self.server.models})))

    def do_POST(self):
        self.server.requests.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        match reply := self.server.refusal(body) or self.server.replies.pop(0):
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
            case tuple((status, body, *headers)):
                self.send(status, json.dumps(body), headers=dict(*headers))
            case list():
                whole = (each if "choices" in each else {"choices": [each]} for each in reply if each)
                chunks = list(map(json.dumps, whole))
                chunks += ["[DONE]"] * (None not in reply)
                self.send(200, "".join(f"data: {chunk}\n\n" for chunk in chunks), "text/event-stream")

    def send(self, status, body, kind="application/json", headers=()):
        self.send_response(status)
        for name, value in {"content-type": kind, **dict(headers)}.items():
            self.send_header(name, value)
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
