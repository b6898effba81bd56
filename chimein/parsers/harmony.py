"""gpt-oss writes a series of messages, and each one's header says what its body is."""

import re
from typing import NoReturn

from chimein.parsers.json_calls import read_arguments
from chimein.parsers.lexer import Sink, Steps, discard, gather
from chimein.parsers.reader import Call, Reader

BODY_ENDS = ("<|end|>", "<|return|>", "<|call|>")

_CHANNEL = re.compile(r"<\|channel\|>\s*+(\w+)")
_RECIPIENT = re.compile(r"(?<![^\s>])to=((?:(?!<\|)\S)++)")
_FUNCTIONS = "functions."


def read_messages(reader: Reader, thinking: bool) -> Steps[NoReturn]:
    used: set[Sink] = set()
    header = "<|channel|>analysis" if thinking else (yield from _read_header(reader))
    while True:
        recipient = _first_group(_RECIPIENT, header)
        sink: Sink = discard
        if recipient.startswith(_FUNCTIONS):
            yield from _read_call(reader, recipient.removeprefix(_FUNCTIONS))
        elif not recipient:
            # A channel that we do not know is kept from people.
            spoken = _first_group(_CHANNEL, header) in ("final", "commentary", "")
            sink = reader.content if spoken else reader.reasoning
            if sink in used:
                sink("\n")
            used.add(sink)
        yield reader.until(*BODY_ENDS), sink
        header = yield from _read_header(reader)


def _read_header(reader: Reader) -> Steps[str]:
    while True:
        header, marker = yield from gather(reader.until("<|message|>", *BODY_ENDS))
        if marker == "<|message|>":
            return header


def _read_call(reader: Reader, name: str) -> Steps[bool]:
    def decode(reader: Reader, call: Call) -> Steps[None]:
        call.start(name)
        yield from read_arguments(reader, call)

    return reader.attempt(decode)


def _first_group(pattern: re.Pattern[str], header: str) -> str:
    match = pattern.search(header)
    return match[1] if match else ""
