"""The body of a chat request, less whatever this server has refused."""

import json
import re
from collections.abc import Mapping, Set
from functools import lru_cache
from typing import Any

from chimein.engines.base import Request, without_images
from chimein.engines.complaints import Complaint
from chimein.engines.server_call import SERVER_FIELDS
from chimein.prompts.escaping import break_control_shapes, map_text
from chimein.prompts.template import ChatMessage
from chimein.prompts.tools import defuse_tags, spell_out

# What a server may refuse, besides a field of the body or of a message.
IMAGES = "images"
TOOLS = "tools"
REASONING_WITH_TOOLS = "reasoning with tools"

_NEEDED = {"model", "messages", "tools", "stream", "role", "content", "tool_calls", "tool_call_id"}
_NO_TOOLS = re.compile(
    r"tool choice requires|requires --jinja|(?:not|n't) support (?:tools|function calling)"
    r"|(?:tool|function) (?:use|calling)`? is not (?:supported|enabled)|support tool use"
)
_ABOUT_IMAGES = re.compile(r"image|multimodal|multi-modal|vision")
_ONE_BAD_IMAGE = re.compile(
    r"invalid.(?:image|base64)|unsupported image\b(?! input)|image.(?:format|parse|data|size)|decod|identify"
    r"|download|to load|to process|too (?:large|many|small)|exceeds|pixels|at most [1-9]"
)

# The instructions open every prompt, and each line recurs in later ones.
_broken = lru_cache(maxsize=256)(break_control_shapes)


def chat_body(request: Request, fields: Mapping[str, Any], refused: Set[str]) -> dict[str, Any]:
    """`fields` are those that this server always gets.

    No token limit is sent, since servers disagree on its name and on whether reasoning counts towards it.
    """
    body = {"temperature": request.temperature, **fields}
    if request.thinking:
        body["chat_template_kwargs"] = {"enable_thinking": True, "thinking": True}
    if isinstance(request.thinking, str):
        body["reasoning_effort"] = request.thinking
    spelled = bool(request.tools) and TOOLS in refused
    messages = [without_images(each) if spelled or IMAGES in refused else each for each in request.messages]
    if spelled:
        messages = spell_out(map_text(lambda text: _broken(defuse_tags(text)), messages), request.tools)
    else:
        messages = [_on_the_wire(message, refused) for message in messages]
    if request.tools and not spelled:
        body["tools"] = list(request.tools)
        if REASONING_WITH_TOOLS in refused:
            body["reasoning_effort"] = "none"
        # A forced model cannot ask a question back, so it is forced only after one reply without a call.
        if request.must_call and any(message["role"] == "assistant" for message in messages):
            body["tool_choice"] = "required"
    if "stream" in refused:
        body.pop("stream_options", None)
    kept = {name: value for name, value in body.items() if name in _NEEDED or name not in refused}
    return {**kept, "messages": messages, "stream": "stream" not in refused}


def refused_by(complaint: Complaint, body: Mapping[str, Any]) -> set[str]:
    """What in `body` the server may have objected to, and the request can do without."""
    words = complaint.words
    if complaint.status in (401, 403, 429):
        return set()
    if "tools" in body and "reasoning_effort to 'none'" in words and body.get("reasoning_effort") != "none":
        return {REASONING_WITH_TOOLS}
    if "tools" in body and _NO_TOOLS.search(words):
        return {TOOLS}
    is_refusal = complaint.status in (400, 413, 415, 422)
    if is_refusal and body["stream"] and complaint.labels.get("param") == "stream":
        return {"stream"}
    optional = set(body).union(*body["messages"]) - _NEEDED
    named = optional & set(re.findall(r"\w+", words))
    if is_refusal and (named := named - {"name"} or named):  # Many an error says "name" in passing.
        return named
    # llama.cpp and Ollama turn an image down with a 500, and Groq does so without mentioning it.
    has_images = any(isinstance(message.get("content"), list) for message in body["messages"])
    return {IMAGES} if has_images and (is_refusal or _ABOUT_IMAGES.search(words)) else set()


def is_about_one_image(complaint: Complaint) -> bool:
    """If so, the model may well see the next."""
    return complaint.status == 413 or bool(_ONE_BAD_IMAGE.search(complaint.words))


def _on_the_wire(message: ChatMessage, refused: Set[str]) -> ChatMessage:
    if isinstance(parts := message.get("content"), list):  # Images are long, and hold no text.
        texts = [{**part, "text": _broken(part["text"])} if "text" in part else part for part in parts]
        return {**message, "content": texts}
    if message.keys() == {"role", "content"}:
        return {"role": message["role"], "content": _broken(message["content"])}
    # Reasoning goes back only as the server itself sent it: each has its own field, and refuses the others.
    ours = {key: value for key, value in message.items() if key not in ("reasoning_content", SERVER_FIELDS)}
    wire: ChatMessage = {**map_text(break_control_shapes, ours), **message.get(SERVER_FIELDS, {})}
    for sent, call in zip(wire.get("tool_calls", ()), message.get("tool_calls", ()), strict=True):
        sent["function"]["arguments"] = json.dumps(sent["function"]["arguments"], ensure_ascii=False)
        sent.pop(SERVER_FIELDS, None)
        sent.update(call.get(SERVER_FIELDS, {}))
    return {key: value for key, value in wire.items() if key not in refused}
