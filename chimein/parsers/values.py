"""Argument values: strict JSON, and types for values that arrive as bare text."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from chimein.errors import InputError

MAX_DEPTH = 128

type Tool = Mapping[str, Any]

_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_CONTAINERS = {"{": "object", "[": "array"}


class Malformed(Exception):
    """A call, or a value in it, cannot be read. The message becomes `CallFailed.reason`."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"A tool call's arguments nest deeper than the limit of {MAX_DEPTH} levels.")


def _finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError(f"{spelling[:20]} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
dump_json = json.JSONEncoder(ensure_ascii=False).encode


def load_json(text: str, *, wrappers: int = 0) -> Any:
    """Decode JSON that has no NaN or infinity, or raise `Malformed`. `wrappers` are levels not to count."""
    try:
        value = _DECODER.decode(text)
    except ValueError as error:
        raise Malformed(f"invalid JSON: {error}") from None
    except RecursionError:
        check_depth(MAX_DEPTH + 1)
    level, depth = [value], -wrappers
    while level := [item for item in level if isinstance(item, dict | list)]:
        check_depth(depth := depth + 1)
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return value


def json_or_text(text: str) -> Any:
    try:
        return load_json(text)
    except Malformed:
        return text


def typed(text: str, types: frozenset[str]) -> Any:
    """Read bare text as the first of the JSON Schema `types` that fits. If none does, it stays text."""
    word = text.strip()
    if "null" in types and word.lower() == "null":
        return None
    if "boolean" in types and word.lower() in ("true", "false"):
        return word.lower() == "true"
    with suppress(ValueError):
        if types & {"integer", "number"} and _INTEGER.fullmatch(word):
            return int(word)
        if "number" in types and _NUMBER.fullmatch(word):
            return _finite(word)
    return json_or_text(text) if _CONTAINERS.get(word[:1]) in types else text


def parameter_schemas(tools: Iterable[Tool]) -> dict[str, Any]:
    """Each tool's schema by name, from Chat Completions tools or from bare function objects."""
    functions = [_child(tool, "function") or tool for tool in tools]
    if not all(isinstance(_child(function, "name"), str) for function in functions):
        raise InputError('Each tool needs a name: {"type": "function", "function": {"name": ...}}.')
    return {function["name"]: function.get("parameters") for function in functions}


def allowed_types(schema: Any, parameter: str) -> frozenset[str]:
    """The types that a tool's schema allows one parameter. Empty if it does not say."""
    declared = [_child(_child(node, "properties"), parameter) for node in _alternatives([schema], schema)]
    names = [name for node in _alternatives(declared, schema) for name in _as_list(node.get("type"))]
    return frozenset(name for name in names if isinstance(name, str))


def _alternatives(pending: list[Any], root: Any) -> Iterable[Mapping[str, Any]]:
    seen = set()  # References can form cycles.
    while pending:
        node = pending.pop()
        if isinstance(node, Mapping) and id(node) not in seen:
            seen.add(id(node))
            yield node
            pending += [*_as_list(node.get("anyOf")), *_as_list(node.get("oneOf"))]
            pending.append(_resolve(node.get("$ref"), root))


def _resolve(reference: Any, root: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    for step in reference.split("/")[1:]:
        root = _child(root, step.replace("~1", "/").replace("~0", "~"))
    return root


def _child(node: Any, key: str) -> Any:
    if isinstance(node, list):
        node = {str(index): item for index, item in enumerate(node)}
    return node.get(key) if isinstance(node, Mapping) else None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
