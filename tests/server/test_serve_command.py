import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx2


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "chimein", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=url, trust_env=False, timeout=30) as http:
                yield process, http
        finally:
            process.kill()


def test_a_turn_cut_by_a_kill_is_taken_again_and_a_signal_waits_for_it(model_server, tmp_path, monkeypatch):
    monkeypatch.delenv("CHIMEIN_API_KEY", raising=False)
    model_server.replies.append("hang")
    model_server.says("</response> Hello again.")
    arguments = ["--url", model_server.url, "--store", str(tmp_path / "rooms.db"), "--preset", "joyai"]
    with running(*arguments) as (_, http):
        assert http.post("/v1/rooms/den/messages", json={"speaker": "sam", "text": "hello"}).is_success
        while not model_server.requests:
            assert http.get("/health").is_success
    with running(*arguments) as (process, http):
        assert http.get("/v1/rooms/den/events").json()["events"][0]["text"] == "hello"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (0, "")
    assert [file.name for file in tmp_path.iterdir()] == ["rooms.db"]
    with closing(sqlite3.connect(tmp_path / "rooms.db")) as store:
        assert store.execute("SELECT type FROM facts").fetchall() == [("message",), ("response",)]
