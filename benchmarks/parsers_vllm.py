"""The peer's side of `benchmarks.parsers`. It runs in vLLM's environment, where chimein is not installed."""

import gc
import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

# Each format's tool parser and reasoning parser. vLLM has none for ERNIE's vision model: this is the nearest.
PARSERS = {
    "cohere-command3": ("cohere_command3", "cohere_command3"),
    "cohere-command4": ("cohere_command4", "cohere_command4"),
    "deepseek-r1": (None, "deepseek_r1"),
    "deepseek-v41": ("deepseek_v41", "deepseek_v41"),
    "ernie-45-vl-thinking": ("ernie45", "ernie45"),
    "gemma4": ("gemma4", "gemma4"),
    "glm": ("glm47", "glm47"),
    "harmony": ("openai", "openai_gptoss"),
    "hermes": ("hermes", "qwen3"),
    "kimi-k2": ("kimi_k2", "kimi_k2"),
    "llama3-json": ("llama3_json", None),
    "mistral": ("mistral", "mistral"),
    "qwen3-xml": ("qwen3_xml", "qwen3"),
}


def microseconds_per_delta(prepare: Callable[[], Iterator[object]], deltas: int, seconds: float) -> float:
    """The least CPU time among the runs that fit in `seconds`. Building the parser is not timed."""
    times: list[float] = []
    gc.freeze()  # Otherwise each side pays for collecting whatever else its process has imported.
    while sum(times) < seconds:
        stream = prepare()
        started = time.process_time()
        deque(stream, maxlen=0)  # A server sends each result on and keeps none.
        times.append(time.process_time() - started)
    gc.unfreeze()
    return min(times) / deltas * 1e6


class Vocabulary:
    """A stand-in tokenizer that gives each distinct delta one id, so that decoding costs the peer little."""

    def __init__(self, markers: list[str], deltas: list[str]) -> None:
        self.pieces = list(dict.fromkeys([*markers, *deltas]))
        self.vocab = {piece: id for id, piece in enumerate(self.pieces)}
        # vLLM deletes special tokens that are not whole markers, which would take DeepSeek's tags apart.
        self.all_special_tokens = [marker for marker in markers if marker[0] in "<["]
        self.all_special_ids = [self.vocab[marker] for marker in self.all_special_tokens]

    def get_vocab(self) -> dict[str, int]:
        return self.vocab

    def convert_tokens_to_ids(self, token: str) -> int | None:
        return self.vocab.get(token)

    def encode(self, piece: str, **_: Any) -> list[int]:
        return [self.vocab[piece]]

    def decode(self, ids: list[int], **_: Any) -> str:
        return "".join(self.pieces[id] for id in ids)


def measure(workload: dict[str, Any], tools: list[Any], seconds: float) -> dict[str, Any]:
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser.harmony import get_encoding
    from vllm.parser.parser_manager import ParserManager

    format, deltas, prompt = workload["format"], workload["deltas"], workload["prompt"]
    tokenizer = Vocabulary(workload["markers"], [*prompt, *deltas])
    request = ChatCompletionRequest(messages=[], model="model", tools=tools, tool_choice="auto")
    parser_class = ParserManager.get_parser(*PARSERS[format], True, is_harmony=format == "harmony")
    encode = get_encoding().encode if format == "harmony" else tokenizer.encode  # Harmony parses real ids.
    ids = [encode(delta, allowed_special="all") for delta in deltas]
    prompt_ids = [tokenizer.vocab[piece] for piece in prompt]
    finished = [False] * (len(deltas) - 1) + [True]

    def prepare() -> Iterator[Any]:
        parse = parser_class(tokenizer, request.tools).parse_delta
        steps = zip(deltas, ids, finished, strict=True)
        return (parse(text, id, request, prompt_ids, finished=last) for text, id, last in steps)

    messages = list(filter(None, prepare()))
    calls = [call.function for message in messages for call in message.tool_calls or ()]
    return {
        "cost": microseconds_per_delta(prepare, len(deltas), seconds),
        "content": "".join(message.content or "" for message in messages),
        "arguments": "".join(call.arguments or "" for call in calls if call),
    }


if __name__ == "__main__":
    job = json.load(sys.stdin)
    print(json.dumps([measure(workload, job["tools"], job["seconds"]) for workload in job["workloads"]]))
