"""One job of a model with tools: it calls them, reads their results, and answers."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import anyio

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.agents.call_wording import in_words
from chimein.agents.delegate import Answer, Job
from chimein.agents.figures import figures
from chimein.agents.redaction import redact
from chimein.agents.tool_record import Call, Record, Result
from chimein.agents.tools import Arguments, Tool, UnknownOutcomeError, portable_name
from chimein.engines import Engine, Request
from chimein.engines.server_call import SERVER_FIELDS, ServerCall
from chimein.errors import ApprovalNeededError, DelegateError, EngineUnavailableError
from chimein.log import log
from chimein.prompts.escaping import clip
from chimein.prompts.template import ChatMessage

MAX_CALLS_PER_STEP = 16
MAX_RESULT_CHARACTERS = 4000
# Nobody reads more before saying yes, and it fits in one message of a chat service.
MAX_ACTION_CHARACTERS = 1500
# Results up to this long are the answer itself. Longer ones are material to pick from.
BRIEF_CHARACTERS = 300

_CUT = "Your reply was too long and was cut off, so nothing in it was run. Try a shorter one."
_USE_A_TOOL = "You have not called a tool, so you cannot know that. Call the tool that suits the question."
_NOT_RUN = "It was not run, because another call beside it was wrong. Write the calls again."
_TOO_LONG = (
    f"Nothing was run: approval needs the calls shown in full, in {MAX_ACTION_CHARACTERS:,} characters, "
    "and these are longer."
)
_ONLY_A_QUESTION = re.compile(r"[^.!。\n]+[?？]")


class ToolLoop:
    """Once a tool has acted, the model has until `deadline`, so that a timeout cannot hide what was done."""

    def __init__(
        self, name: str, engine: Engine, tools: Mapping[str, Tool], question: str, job: Job, deadline: float
    ) -> None:
        self._name = name
        self._engine = engine
        self._tools = tools
        self._question = question
        self._job = job
        self._deadline = deadline
        self._record = Record() if job.approved_plan is None else Record.from_plan(job.approved_plan)

    async def run(self, request: Request, max_steps: int, require_tool: bool) -> Answer:
        """Raises `ApprovalNeededError` before running any call of a step that needs approval."""
        record, reminded = self._record, False
        # A forced call may have made-up arguments, so a tool that acts unasked gets a free step first.
        must_call = require_tool and all(each.read_only or each.approval for each in self._tools.values())
        if record.steps:
            await self._run_step()
        while record.writes < max_steps:
            try:
                complete, output = await self._write(request, must_call and not record.steps)
            except Exception as error:
                if not self._has_acted:
                    raise
                log.warning("model_failed_after_tools", delegate=self._name, error=type(error).__name__)
                return self._account_of_actions()
            calls = list(map(self._as_call, output.tool_calls[:MAX_CALLS_PER_STEP]))
            if not complete:  # Even its whole calls may be half of a plan.
                record.messages += _retry(output, _CUT)
            elif output.failed_calls or len(output.tool_calls) > MAX_CALLS_PER_STEP:
                record.messages += _retry(
                    output, f"No call was run: {_fault(output)}. Write the calls again."
                )
            elif not all(map(self._earlier_result, calls)):
                self._begin_step(output, calls)
                await self._run_step()
            elif record.steps:
                return self._conclude("" if calls else output.content)
            elif output.content and (not require_tool or (reminded and output.content.endswith("?"))):
                return Answer(output.content)
            elif reminded:
                raise DelegateError(f"{self._name} used none of its tools, so it has no answer.")
            else:
                record.messages += _retry(output, _USE_A_TOOL if require_tool else "Answer the question.")
                reminded, must_call = True, require_tool and not output.content.endswith("?")
        done = (
            f" So far: {self._results_text()}" if any(call.ok or call.acts for call in record.calls) else ""
        )
        raise DelegateError(f"{self._name} did not finish within {max_steps} steps.{done}")

    @property
    def _has_acted(self) -> bool:
        return any(call.acts for call in self._record.calls)

    async def _write(self, request: Request, must_call: bool) -> tuple[bool, parsers.Parsed]:
        self._record.writes += 1
        request = replace(request, messages=(*request.messages, *self._record.messages), must_call=must_call)
        with anyio.fail_after(self._deadline - anyio.current_time() if self._has_acted else math.inf):
            while True:
                events: list[parsers.Event] = []
                try:
                    return await self._engine.generate(request, events.append), parsers.collect(events)
                except EngineUnavailableError as error:  # A rate limit often falls between two steps.
                    wait = error.retry_after
                    if not wait or anyio.current_time() + wait > self._deadline:
                        raise
                await anyio.sleep(wait)

    def _as_call(self, written: parsers.CallComplete) -> Call:
        """With its arguments checked, and with its result already if it cannot be run."""
        name = written.name if written.name in self._tools else portable_name(written.name)
        call = Call(written.id, name, written.arguments)
        if (tool := self._tools.get(name)) is None:
            call.result = self._no_such_tool(name)
            return call
        try:
            validated = tool.check(call.arguments)
            call.shown = validated if tool.needs_approval else None
        except Exception as error:
            call.result = _failure_from(error, call)
        return call

    def _no_such_tool(self, name: str) -> Result:
        return _failure(f"There is no tool {name!r}. The tools are: {', '.join(self._tools)}.")

    def _earlier_result(self, call: Call) -> Result | None:
        """Small models repeat themselves, and must not place one order twice."""
        steps = self._record.steps
        settled = [each for step in steps for each in step if each.final or (each.ok and step is steps[-1])]
        return next((each.result for each in settled if each.is_same(call)), None)

    def _begin_step(self, output: parsers.Parsed, calls: list[Call]) -> None:
        """Record the step, and stop for approval if it needs that."""
        record = self._record
        step: list[Call] = []
        entries: list[ChatMessage] = []
        for written, call in zip(output.tool_calls, calls, strict=True):
            if call.shown is not None and any(map(call.is_same, step)):
                continue
            # Parsers number calls from 0 in every output, and templates find a result's call by its id.
            if any(each.id == call.id for each in (*record.calls, *step)):
                call.id = f"c{len(record.steps):04}{len(step):04}"
            call.result = self._earlier_result(call) or call.result
            step.append(call)
            entries.append(_call_entry(call, written))
        wrong = any(call.result and not self._earlier_result(call) for call in step)
        record.steps.append(step)
        record.messages.append(_calls_message(output, entries))
        waiting = [call for call in step if call.result is None]
        action = "; and ".join(in_words(call.name, call.shown) for call in waiting if call.shown is not None)
        if action and not wrong and len(action) <= MAX_ACTION_CHARACTERS:
            raise ApprovalNeededError(action, record.as_plan())
        for call in waiting if action else ():  # Nobody is asked to approve half of a step.
            call.result = _failure("", detail=_NOT_RUN) if wrong else _failure(_TOO_LONG)

    async def _run_step(self) -> None:
        step = self._record.steps[-1]
        async with anyio.create_task_group() as tasks:
            for call in step:
                tasks.start_soon(self._run_call, call)
        self._record.messages += map(_result_message, step)

    async def _run_call(self, call: Call) -> None:
        if call.result is not None:
            return
        if (tool := self._tools.get(call.name)) is None:  # It has gone since the plan was made.
            call.result = self._no_such_tool(call.name)
            return
        try:
            arguments = _approved_arguments(tool, call) if tool.needs_approval else call.arguments
            self._job.progress(f"Calling {tool.name}")
            call.acts, call.final = not tool.read_only, tool.needs_approval
            answer = await tool.run(arguments, self._job)
            call.result = Result(True, _clip(str(answer.text)), list(map(str, answer.media)))
        except (Exception, SystemExit) as error:
            call.final |= call.acts and isinstance(error, UnknownOutcomeError)
            call.result = _failure_from(error, call)

    def _conclude(self, text: str) -> Answer:
        """The model's words if they can be trusted, and otherwise the tools' own."""
        asks_back = _ONLY_A_QUESTION.fullmatch(text) and not self._has_acted
        if asks_back and self._keeps_figures(text):
            return Answer(text, self._media())
        if any(call.ok for call in self._record.calls):
            trusted = text and self._keeps_figures(text) and not self._an_action_failed()
            return Answer(text if trusted else self._results_text(), self._media())
        raise DelegateError(self._results_text())

    def _an_action_failed(self) -> bool:
        """If so, the model may well say that it was done."""
        actions = {name for name, tool in self._tools.items() if not tool.read_only}
        return any(call.name in actions and not call.ok for call in self._telling_calls())

    def _telling_calls(self) -> list[Call]:
        """All but the failures that the model has had its chance to mend."""
        *earlier, last = self._record.steps
        return [call for step in earlier for call in step if call.ok or call.final] + last

    def _account_of_actions(self) -> Answer:
        acted = [(call, call.result) for call in self._record.calls if call.acts and call.result]
        lines = [f"{in_words(call.name, call.shown or {})}: {result.text}" for call, result in acted]
        text = "\n".join([*lines, "The model then failed, so nothing further was done."])
        if not any(result.ok for _, result in acted):
            raise DelegateError(text)
        return Answer(text, self._media())

    def _keeps_figures(self, text: str) -> bool:
        """Whether it makes up no figure, and gives one from each brief result of the last step."""
        said, asked = figures(text), figures(self._question)
        found = figures(" ".join(result.text for result in _results(self._record.calls)))
        latest = [result.text for result in _results(self._record.steps[-1]) if result.ok]
        wanted = [figures(each) - asked for each in latest if len(each) <= BRIEF_CHARACTERS]
        return said <= found | asked and all(said & each for each in wanted if each)

    def _results_text(self) -> str:
        texts = (result.text for result in _results(self._telling_calls()))
        return "\n".join(dict.fromkeys(filter(None, texts)))

    def _media(self) -> list[str]:
        return list(dict.fromkeys(item for result in _results(self._record.calls) for item in result.media))


def _approved_arguments(tool: Tool, call: Call) -> Arguments:
    """Arguments that still validate to what was shown. A default, such as the time, may have moved."""
    for arguments in (call.arguments, call.shown):
        if arguments is not None and tool.check(arguments) == call.shown:
            return arguments
    raise DelegateError(f"{tool.name} was not run, because it would now differ from what was approved.")


def _results(calls: list[Call]) -> list[Result]:
    return [call.result for call in calls if call.result]


def _fault(output: parsers.Parsed) -> str:
    if output.failed_calls:
        return f"one was malformed ({output.failed_calls[0].reason})"
    return f"there were more than {MAX_CALLS_PER_STEP}"


def _failure_from(error: BaseException, call: Call) -> Result:
    """Only a `DelegateError` is meant for people. Any other exception's text could hold a key."""
    kind = type(error).__name__
    if isinstance(error, DelegateError):
        return _failure(str(error))
    if isinstance(error, KeyError) and error.args and error.args[0] in call.arguments.values():
        return _failure(f"{call.name} failed. {kind}: {error}")  # It only repeats an argument.
    log.warning("tool_failed", tool=call.name, error=kind)
    # These two are how functions usually refuse an argument, which the model may be able to mend.
    detail = redact(_clip(str(error))) if isinstance(error, ValueError | LookupError) else ""
    return _failure(f"{call.name} failed with {kind}.", detail)


def _failure(text: str, detail: str = "") -> Result:
    return Result(False, _clip(text), detail=detail)


def _clip(text: str) -> str:
    return well_formed(clip(text, MAX_RESULT_CHARACTERS))


def _retry(output: parsers.Parsed, advice: str) -> list[ChatMessage]:
    return [{"role": "assistant", "content": output.content or "…"}, {"role": "user", "content": advice}]


def _call_entry(call: Call, written: parsers.CallComplete) -> ChatMessage:
    entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    return {**entry, SERVER_FIELDS: written.call_fields} if isinstance(written, ServerCall) else entry


def _calls_message(output: parsers.Parsed, entries: list[ChatMessage]) -> ChatMessage:
    message: ChatMessage = {"role": "assistant", "content": output.content, "tool_calls": entries}
    if output.reasoning:  # Reasoning models expect to find their thoughts again until they have answered.
        message["reasoning_content"] = output.reasoning
    if isinstance(first := output.tool_calls[0], ServerCall):
        message[SERVER_FIELDS] = first.message_fields
    return message


def _result_message(call: Call) -> ChatMessage:
    (result,) = _results([call])
    text = result.text if result.ok else " ".join(filter(None, ["Error:", result.text, result.detail]))
    return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text}
