"""llama.cpp's server as a peer. Build it on the machine that runs it: a portable build is far slower.

CHIMEIN_LLAMA_SERVER names the program. CHIMEIN_GGUF names a folder of files such as SmolLM3-3B-Q4_K_M.gguf.
"""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import torch

from chimein.engines import CPU_MODEL
from chimein.engines.token_level import load_template

START_SECONDS = 120
# llama.cpp offers tool calls only if the template shows past ones, which the default model's does not.
CONTENT = '{%- set content = message.content if message.content is string else "" -%}'
WITH_CALLS = """{%- set turn = namespace(text=content) -%}
{%- for call in message.tool_calls or [] -%}
{%- set named = {"name": call.function.name, "arguments": call.function.arguments} -%}
{%- set turn.text = turn.text ~ "<tool_call>\\n" ~ (named | tojson) ~ "\\n</tool_call>" -%}
{%- endfor -%}
{%- set content = turn.text -%}"""
_direct = build_opener(ProxyHandler({}))


def gguf(model: str, form: str) -> Path | None:
    """The model's file in a form such as F16 or Q4_K_M, if both it and the server are here."""
    file = Path(os.environ.get("CHIMEIN_GGUF", ""), f"{Path(model).name}-{form}.gguf")
    return file if os.environ.get("CHIMEIN_LLAMA_SERVER") and file.exists() else None


@contextmanager
def serving(file: Path, *options: str) -> Iterator[str]:
    """Gives the server's address once it is ready. It has as many threads as torch."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["CHIMEIN_LLAMA_SERVER"], "--model", str(file), "--host", "127.0.0.1"]
    command += ["--port", str(port), "--threads", str(torch.get_num_threads()), "--ctx-size", "8192"]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama.cpp did not start: {' '.join(command)}")
                time.sleep(0.02)
            yield url
        finally:
            server.terminate()


@contextmanager
def serving_with_tools(file: Path) -> Iterator[str]:
    """For the default model, with one conversation's cache."""
    with TemporaryDirectory() as folder:
        template, source = Path(folder, "template.jinja"), load_template(CPU_MODEL).source or ""
        template.write_text(source.replace(CONTENT, CONTENT + WITH_CALLS), encoding="utf-8")
        with serving(file, "--jinja", "--chat-template-file", str(template), "--parallel", "1") as url:
            yield url


def post(url: str, **body: Any) -> Any:
    with _direct.open(Request(url, json.dumps(body).encode(), {"content-type": "application/json"})) as reply:
        return json.load(reply)


def complete(url: str, ids: list[int], tokens: int) -> dict[str, float]:
    """Write greedily, and give the server's own counts and times."""
    return post(f"{url}/completion", prompt=ids, n_predict=tokens, temperature=0, ignore_eos=True)["timings"]


def _is_ready(url: str) -> bool:
    try:
        _direct.open(f"{url}/health").close()
    except OSError:
        return False
    return True
