"""Tools: what a model may call, and how a Python function becomes one."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json, to_jsonable_python

from chimein.agents.calling import call
from chimein.agents.delegate import Answer, Job, name_of, unwrapped
from chimein.errors import DelegateError, InputError
from chimein.prompts.template import ToolSchema

Arguments = dict[str, Any]

MAX_NAME_CHARACTERS = 64
_MASKED = "**********"  # How pydantic writes a `SecretStr`.


class UnknownOutcomeError(DelegateError):
    """The call may or may not have been carried out."""


@dataclass(frozen=True, slots=True)
class Tool:
    """Make one from a function with `tool`."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""
    run: Callable[[Arguments, Job], Awaitable[Answer]]
    read_only: bool = False
    approval: bool = True
    """False lets a tool that is not `read_only` run without asking first."""
    check: Callable[[Arguments], Arguments] = dict
    """The arguments as `run` will take them, in JSON form. Raises `DelegateError` if they are wrong."""

    @property
    def needs_approval(self) -> bool:
        return self.approval and not self.read_only

    @property
    def schema(self) -> ToolSchema:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def tool(
    function: Callable[..., Any],
    *,
    name: str = "",
    description: str = "",
    read_only: bool = False,
    approval: bool = True,
) -> Tool:
    """Describe a function, sync or async, by its name, docstring and type hints.

    A parameter named `job` receives the `Job`, and is hidden from the model. Unless the tool is
    `read_only`, or `approval` is false, each call waits until a person has approved it.
    """
    if not callable(function):
        raise InputError(f"A tool must be callable, and {function!r} is not.")
    name = name or name_of(function)
    if name != portable_name(name):
        raise InputError(f"A tool's name is up to 64 letters, digits, _ and -. Give {name!r} another name.")
    if not (description := description or inspect.getdoc(unwrapped(function)) or ""):
        raise InputError(f"The tool {name!r} needs a docstring or a description of what it does.")
    try:
        signature = inspect.signature(function, eval_str=True)
        validator = _validator(signature, fixed=set(getattr(function, "keywords", ())))
        parameters = validator.json_schema(schema_generator=_Untitled)
    except (NameError, ValueError, PydanticUserError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The parameters of the tool {name!r} have no JSON form: {reason}") from error

    async def run(arguments: Arguments, job: Job) -> Answer:
        extras = {"job": job} if "job" in signature.parameters else {}
        return _as_answer(await call(name, partial(function, **_validated(validator, arguments), **extras)))

    def check(arguments: Arguments) -> Arguments:
        validated = to_jsonable_python(_validated(validator, arguments), fallback=str)
        return dict(_unmasked(validated, arguments))

    return Tool(name, description, parameters, run, read_only, approval, check)


def portable_name(name: str) -> str:
    """The nearest name that chat servers accept."""
    return re.sub(r"[^\w-]", "_", name[:MAX_NAME_CHARACTERS], flags=re.ASCII)


def wrong_arguments(problems: Iterable[tuple[Iterable[object], str]]) -> DelegateError:
    """Each problem is the path to a value, and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path))}: {problem}".removeprefix(": ") for path, problem in problems)
    return DelegateError(f"The arguments are wrong. {'; '.join(lines)}.")


def _unmasked(validated: Any, written: Any) -> Any:
    """Put back what the model wrote and pydantic does not print: secrets, and excluded fields."""
    if isinstance(validated, dict) and isinstance(written, dict):
        return written | {key: _unmasked(value, written.get(key)) for key, value in validated.items()}
    if isinstance(validated, list) and isinstance(written, list) and len(validated) == len(written):
        return list(map(_unmasked, validated, written, strict=True))
    return written if validated == _MASKED and written is not None else validated


def _validator(signature: inspect.Signature, fixed: set[str]) -> TypeAdapter[Arguments]:
    """Validates for a stand-in, so that bad arguments are told apart from errors inside the function."""
    shown = [each for each in signature.parameters.values() if each.name not in {"job", *fixed}]
    if unnamed := [each.name for each in shown if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL)]:
        raise ValueError(f"{unnamed[0]} cannot be passed by name.")
    shown = [
        each if each.kind is each.VAR_KEYWORD else each.replace(kind=each.KEYWORD_ONLY) for each in shown
    ]

    def stand_in(**arguments: Any) -> Arguments:
        return arguments

    function: Any = stand_in
    function.__signature__ = inspect.Signature(shown)
    function.__annotations__ = {each.name: each.annotation for each in shown if each.annotation != each.empty}
    return TypeAdapter(function)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every token of a prompt takes time to read."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _validated(validator: TypeAdapter[Arguments], arguments: Arguments) -> Arguments:
    try:
        return validator.validate_python(arguments)
    except ValidationError as error:
        raise wrong_arguments((each["loc"], each["msg"]) for each in error.errors()) from error


def _as_answer(result: object) -> Answer:
    match result:
        case Answer():
            return result
        case str():
            return Answer(result)
        case None:
            return Answer("It is done, and succeeded.")
    return Answer(to_json(result, fallback=str, bytes_mode="base64").decode())
