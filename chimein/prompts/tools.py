"""Tools, calls and results written out as text, for the chat templates that leave them out."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

_TAG = re.compile(r"<(?=/?(?:tools|tool_call|tool_response)>)")
_INSTRUCTIONS = """\
You have these tools:
<tools>{tools}</tools>

To use tools, reply with only a list of calls in this form, with your own values:
{forms}"""
MAX_FORMS = 8
SPELLED_OUT_OPENER = '<tool_call>[{"name": "'
_AFTER_RESULTS = "Now reply in plain words, unless the question still needs another call."


def _hermes_calls(calls: list[dict[str, Any]]) -> str:
    return "\n".join(f"<tool_call>\n{_dump(call)}\n</tool_call>" for call in calls)


def _granite_calls(calls: list[dict[str, Any]]) -> str:
    return f"<|tool_call|>{_dump(calls)}"


def _lfm2_calls(calls: list[dict[str, Any]]) -> str:
    def written(call: dict[str, Any]) -> str:
        arguments = ", ".join(f"{key}={_dump(value)}" for key, value in call["arguments"].items())
        return f"{call['name']}({arguments})"

    return f"<|tool_call_start|>[{', '.join(map(written, calls))}]<|tool_call_end|>"


CALL_WRITERS: dict[str, Callable[[list[dict[str, Any]]], str]] = {
    "hermes": _hermes_calls,
    "granite": _granite_calls,
    "pythonic": _lfm2_calls,
}


def calls_as_content(message: dict[str, Any], format: str) -> dict[str, Any]:
    """For a template that shows tools and results, and expects to find calls as the model wrote them."""
    if message["role"] == "tool" and format == "hermes":
        # SmolLM3's template would show a result as if the user had said it.
        return {**message, "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    if not (calls := message.get("tool_calls")):
        return message
    written = CALL_WRITERS[format]([call["function"] for call in calls])
    return {"role": message["role"], "content": f"{message.get('content') or ''}\n{written}".lstrip()}


def defuse_tags(text: str) -> str:
    """Keep text from passing for a call or a result, even where these tags are not tokens of their own."""
    return _TAG.sub("&lt;", text)


def spell_out(messages: Sequence[dict[str, Any]], tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For a template that knows nothing of tools: the hermes format, in the three ordinary roles."""
    plain = [_as_text(message) for message in messages]
    if tools:
        functions = [each.get("function", each) for each in tools]
        instructions = _INSTRUCTIONS.format(
            tools=_dump(functions), forms="\n".join(map(_form, functions[:MAX_FORMS]))
        )
        at = next((index for index, message in enumerate(plain) if message["role"] != "system"), len(plain))
        plain.insert(at, {"role": "system", "content": instructions})
    return [_merged(role, list(run)) for role, run in groupby(plain, key=itemgetter("role"))]


def _form(function: dict[str, Any]) -> str:
    """A call with the tool's own parameters. Left to the schema, a small model takes "type" for one."""
    arguments = dict.fromkeys((function.get("parameters") or {}).get("required") or (), "...")
    return f"<tool_call>{_dump([{'name': function['name'], 'arguments': arguments}])}</tool_call>"


def _as_text(message: dict[str, Any]) -> dict[str, Any]:
    text = message.get("content") or ""
    if message["role"] == "tool":
        # Shown hermes's own tag for results, SmolLM2 writes its calls and answers in that tag too.
        text = f"Result of {message.get('name', 'the call')}: " + "\n  ".join(text.splitlines())
    elif calls := message.get("tool_calls"):
        text = f"{text}\n<tool_call>{_dump([call['function'] for call in calls])}</tool_call>".lstrip()
    return {"role": message["role"], "content": text}


def _merged(role: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    texts = [message["content"] for message in messages]
    if role == "tool":
        return {"role": "user", "content": "\n".join([*texts, _AFTER_RESULTS])}
    return {"role": role, "content": "\n\n".join(texts)}


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
