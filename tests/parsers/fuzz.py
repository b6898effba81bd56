"""Coverage-guided fuzzing of the parsers and of escaping. It needs `pip install atheris`.

python tests/parsers/fuzz.py parsers|escaping -max_total_time=60
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["chimein"]):
    from test_conformance import CASES, assert_calls_are_accounted_for

    from chimein import parsers
    from chimein.actions import MARKER_PATTERN
    from chimein.errors import InputError
    from chimein.prompts.escaping import break_control_shapes, quote, quote_name
    from chimein.prompts.tokens import PromptTokenizer
    from chimein.testing import byte_tokenizer, chunks_of, marker_tokens, merged, stream

FORMATS = parsers.format_names()
TOKENS = sorted({token for name in FORMATS for token in marker_tokens(name)})
ACTIONS = ["</silence>", "</response>", "</delegation>", "<silence />", "<response>"]
TOKENIZER = byte_tokenizer(*TOKENS)
PROMPTS = PromptTokenizer(TOKENIZER)
CONTROLS = set(TOKENIZER.get_added_tokens_decoder())
TOOLS = list({json.dumps(tool): tool for case in CASES for tool in case["tools"] or ()}.values())


def fuzz_parsers(data):
    """The first byte picks the format, and the second the chunk size and `thinking`."""
    if len(data) < 2:
        return
    format, text = FORMATS[data[0] % len(FORMATS)], data[2:].decode(errors="replace")
    options = {"thinking": data[1] % 2, "tools": TOOLS}
    try:
        whole = stream(format, [text], **options)
    except InputError:  # Nested too deeply.
        return
    assert merged(stream(format, chunks_of(text, data[1] % 7 + 1), **options)) == merged(whole)
    assert_calls_are_accounted_for(whole)


def fuzz_escaping(data):
    text = data.decode(errors="replace")
    assert not MARKER_PATTERN.search(quote(text) + "\n" + quote_name(text))
    broken = break_control_shapes(text)
    assert not any(token in broken for token in TOKENS)
    assert not CONTROLS & set(PROMPTS.encode(PROMPTS.guard(text)))
    whole, streamed = parsers.ActionParser(), parsers.ActionParser()
    whole.feed(text)
    said = "".join(map(streamed.feed, text))
    action = whole.finish()
    assert streamed.finish() == action
    assert action.text.startswith(said)


if __name__ == "__main__":
    target = {"parsers": fuzz_parsers, "escaping": fuzz_escaping}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        seeds, words = Path(folder, "seeds"), Path(folder, "words")
        seeds.mkdir()
        for index, case in enumerate(CASES):
            settings = bytes([FORMATS.index(case["format"]), case["thinking"]])
            (seeds / str(index)).write_bytes(settings + case["text"].encode())
        spelled = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in TOKENS + ACTIONS)
        words.write_text("".join(f'"{word}"\n' for word in spelled))
        atheris.Setup([sys.argv[0], str(seeds), f"-dict={words}", "-max_len=400", *sys.argv[2:]], target)
        atheris.Fuzz()
