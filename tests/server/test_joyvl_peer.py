"""The same requests to JoyVL itself and to us. The first run installs JoyVL in a peer environment."""

import importlib
from pathlib import Path

import openai
import pytest

pytestmark = pytest.mark.live

QUERY = "Tell me when the kettle boils."
SCRIPT = [
    (None, "</response> Nobody has asked."),
    (QUERY, "</silence>"),
    (None, ""),
    (QUERY, "</silence> Nothing yet."),
    (None, "</response> It is boiling."),
    (None, "</response> It is boiling."),
    (None, "  </response>It has stopped.  "),
    (None, "Steam, with no marker."),
    ("Ada, what colour is it?", "</silence>"),
    (None, "</response> 它是红色的。"),
    (None, "</response>"),
    ("What make is it?", "</response> One moment. </delegation> What make is this kettle?"),
]
FIELDS = ("action", "spoke", "text", "delegated_question", "frame_index", "inference_skipped")


def play(port, frame):
    replies = []
    with openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none") as client:
        for text, output in SCRIPT:
            parts = [{"type": "image_url", "image_url": {"url": frame(output)}}]
            parts += [{"type": "text", "text": text}] * bool(text)
            reply = client.chat.completions.create(model="any", messages=[{"role": "user", "content": parts}])
            told = reply.interaction
            replies.append((reply.choices[0].message.content, sorted(told), [told[name] for name in FIELDS]))
    return replies


def test_both_servers_give_the_same_actions(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    benchmark = importlib.import_module("benchmarks.server")
    with benchmark.both_servers(tmp_path / "rooms.db") as ports:
        ours, theirs = (play(port, benchmark.server_model.frame) for port in ports)
    assert ours == theirs
