"""Streaming parsers that split a model's output into reasoning, content, tool calls and actions."""

from chimein.parsers.actions import ActionParser, parse_action
from chimein.parsers.events import (
    CallArguments,
    CallComplete,
    CallFailed,
    CallStarted,
    Citation,
    Content,
    Event,
    Parsed,
    Reasoning,
    collect,
)
from chimein.parsers.grammar import Block, Single
from chimein.parsers.json_calls import Envelope
from chimein.parsers.lexer import MAX_OUTPUT_CHARS
from chimein.parsers.openai import OpenAIDeltas
from chimein.parsers.reader import Call, Format, Reader, Signs
from chimein.parsers.registry import (
    Parser,
    answer_opener,
    call_opener,
    create,
    detect_format,
    format_names,
    get_format,
    may_reason,
    opens_reasoning,
    reasoning_block,
    register,
)
from chimein.parsers.tokens import TokenParser
from chimein.parsers.values import MAX_DEPTH, Malformed

__all__ = [
    "MAX_DEPTH",
    "MAX_OUTPUT_CHARS",
    "ActionParser",
    "Block",
    "Call",
    "CallArguments",
    "CallComplete",
    "CallFailed",
    "CallStarted",
    "Citation",
    "Content",
    "Envelope",
    "Event",
    "Format",
    "Malformed",
    "OpenAIDeltas",
    "Parsed",
    "Parser",
    "Reader",
    "Reasoning",
    "Signs",
    "Single",
    "TokenParser",
    "answer_opener",
    "call_opener",
    "collect",
    "create",
    "detect_format",
    "format_names",
    "get_format",
    "may_reason",
    "opens_reasoning",
    "parse_action",
    "reasoning_block",
    "register",
]
