import pytest
from tokenizers import Tokenizer, decoders, models

from chimein.parsers import TokenParser, collect
from chimein.testing import byte_tokenizer, chunks_of, marker_tokens, stream_tokens


def spelled(text):
    """Ids for the letters of `text`, with no marker token among them."""
    return byte_tokenizer().encode(text).ids


def real(format, text):
    return byte_tokenizer(*marker_tokens(format)).encode(text).ids


def parse(format, ids, size=1, **options):
    parser = TokenParser(format, byte_tokenizer(*marker_tokens(format)), **options)
    return collect(
        [event for chunk in chunks_of(ids, size) for event in parser.feed(chunk)] + parser.finish()
    )


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_a_marker_spelled_in_ordinary_tokens_is_text(size):
    answer = '<tool_call>{"name": "f"}</tool_call><|im_end|>'
    ids = spelled("a</think>b") + real("hermes", "</think>") + spelled(answer)
    parsed = parse("hermes", ids, size, thinking=True)
    assert (parsed.reasoning, parsed.content, parsed.tool_calls) == ("a</think>b", answer, [])


def test_a_tag_counts_only_with_the_real_token_inside_it():
    closer = "</｜DSML｜ parameter>"
    start = real("deepseek-v41", '<｜DSML｜ invoke name="f"><｜DSML｜ parameter name="a" string="true">')
    ids = start + spelled(closer) + real("deepseek-v41", f"{closer}</｜DSML｜ invoke>")
    assert parse("deepseek-v41", ids).tool_calls[0].arguments == {"a": closer}


def test_a_marker_that_the_vocabulary_lacks_is_read_from_its_letters():
    parsed = collect(stream_tokens("hermes", "<think>a</think>b", tokenizer=byte_tokenizer()))
    assert (parsed.reasoning, parsed.content) == ("a", "b")


def test_a_split_character_arrives_whole_and_a_cut_one_is_dropped():
    assert [event.text for event in stream_tokens("hermes", "港🦀")] == ["港", "🦀"]
    assert parse("hermes", spelled("港🦀")[:-1]).content == "港"


def test_text_goes_on_after_an_invalid_fallback_byte():
    tokenizer = Tokenizer(models.BPE({"<0xC3>": 0, "<0xA9>": 1, "b": 2}, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    parser = TokenParser("hermes", tokenizer)
    assert collect(parser.feed([0, 1, 1, 2, 2]) + parser.finish()).content == "é\ufffdbb"


def test_a_run_of_invalid_bytes_does_not_break_the_character_after_it():
    for length in range(60, 70):
        assert (
            parse("hermes", spelled("港")[-1:] * length + spelled("🦀")).content == "\ufffd" * length + "🦀"
        )
