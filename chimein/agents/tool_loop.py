"""One job of a model with tools: it calls them, reads their results, and answers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import anyio

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.agents.delegate import Answer, Job
from chimein.agents.figures import figures
from chimein.agents.tools import Tool
from chimein.engines import Engine, Request
from chimein.errors import DelegateError
from chimein.log import log
from chimein.prompts.escaping import clip
from chimein.prompts.template import ChatMessage

MAX_CALLS_PER_STEP = 16
MAX_RESULT_CHARACTERS = 4000
# Results up to this long are the answer itself. Longer ones are material to pick from.
BRIEF_CHARACTERS = 300

_CUT = "Your reply was too long and was cut off, so nothing in it was run. Try a shorter one."
_USE_A_TOOL = "You have not called a tool, so you cannot know that. Call the tool that suits the question."


@dataclass(frozen=True, slots=True)
class _Result:
    ok: bool
    answer: Answer


class ToolLoop:
    def __init__(self, name: str, engine: Engine, tools: Mapping[str, Tool], question: str, job: Job) -> None:
        self._name = name
        self._engine = engine
        self._tools = tools
        self._question = question
        self._job = job
        self._steps: list[dict[str, _Result]] = []
        """The results of each step that made calls, by the call's name and arguments."""
        self._results: list[_Result] = []
        self._ids: set[str] = set()

    async def run(self, request: Request, max_steps: int, require_tool: bool) -> Answer:
        messages, reminded = list(request.messages), False
        for _ in range(max_steps):
            events: list[parsers.Event] = []
            complete = await self._engine.generate(replace(request, messages=tuple(messages)), events.append)
            output = parsers.collect(events)
            if not complete:  # Even its whole calls may be half of a plan.
                messages += _retry(output, _CUT)
            elif output.failed_calls or len(output.tool_calls) > MAX_CALLS_PER_STEP:
                messages += _retry(output, f"No call was run: {_fault(output)}. Write the calls again.")
            elif not all(map(self._just_succeeded, output.tool_calls)):
                messages += await self._run_calls(output)
            elif self._results:
                return self._conclude("" if output.tool_calls else output.content)
            elif output.content and (not require_tool or (reminded and output.content.endswith("?"))):
                return Answer(output.content)
            elif reminded:
                raise DelegateError(f"{self._name} used none of its tools, so it has no answer.")
            else:
                messages += _retry(output, _USE_A_TOOL if require_tool else "Answer the question.")
                reminded = True
        done = f" So far: {self._results_text()}" if any(result.ok for result in self._results) else ""
        raise DelegateError(f"{self._name} did not finish within {max_steps} steps.{done}")

    def _just_succeeded(self, call: parsers.CallComplete) -> _Result | None:
        """Small models repeat themselves, and must not place one order twice."""
        result = self._steps[-1].get(_signature(call)) if self._steps else None
        return result if result and result.ok else None

    async def _run_calls(self, output: parsers.Parsed) -> list[ChatMessage]:
        # Parsers number calls from 0 in every output, and templates find a result's call by its id.
        calls = [
            replace(call, id=f"c{len(self._steps):04}{call.index:04}") if call.id in self._ids else call
            for call in output.tool_calls
        ]
        self._ids.update(call.id for call in calls)
        async with anyio.create_task_group() as tasks:
            running = [tasks.start_soon(self._result_of, call) for call in calls]
        results = [task.return_value for task in running]
        self._steps.append(dict(zip(map(_signature, calls), results, strict=True)))
        return [_calls_message(replace(output, tool_calls=calls)), *map(_result_message, calls, results)]

    async def _result_of(self, call: parsers.CallComplete) -> _Result:
        if (result := self._just_succeeded(call)) is None:
            result = await self._run_call(call)
            self._results.append(result)
        return result

    async def _run_call(self, call: parsers.CallComplete) -> _Result:
        if (tool := self._tools.get(call.name)) is None:
            return _failure(f"There is no tool {call.name!r}. The tools are: {', '.join(self._tools)}.")
        self._job.progress(f"Calling {tool.name}")
        try:
            answer = await tool.run(call.arguments, self._job)
        except DelegateError as error:
            return _failure(str(error))
        except (ValueError, LookupError) as error:  # How functions usually refuse an argument.
            return _failure(f"{tool.name} failed. {type(error).__name__}: {error}")
        except (Exception, SystemExit) as error:  # Its text could hold anything, and the model may repeat it.
            log.warning("tool_crashed", tool=tool.name, error=type(error).__name__)
            return _failure(f"{tool.name} failed with {type(error).__name__}.")
        return _Result(True, replace(answer, text=_clip(str(answer.text))))

    def _conclude(self, text: str) -> Answer:
        """The model's words if they can be trusted, and otherwise the tools' own."""
        if not any(result.ok for result in self._results):
            raise DelegateError(self._results[-1].answer.text)
        media = [item for result in self._results for item in result.answer.media]
        return Answer(text if text and self._keeps_figures(text) else self._results_text(), media)

    def _keeps_figures(self, text: str) -> bool:
        """Whether it makes up no figure, and gives one from each brief result of the last step."""
        said, asked = figures(text), figures(self._question)
        found = figures(" ".join(result.answer.text for result in self._results))
        latest = [result.answer.text for result in self._steps[-1].values() if result.ok]
        wanted = [figures(each) - asked for each in latest if len(each) <= BRIEF_CHARACTERS]
        return said <= found | asked and all(said & each for each in wanted if each)

    def _results_text(self) -> str:
        """Failures before the last step are left out, since the model has had its chance to mend them."""
        kept = [result for result in self._results if result.ok or result in self._steps[-1].values()]
        return "\n".join(result.answer.text for result in kept)


def _signature(call: parsers.CallComplete) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)


def _fault(output: parsers.Parsed) -> str:
    if output.failed_calls:
        return f"one was malformed ({output.failed_calls[0].reason})"
    return f"there were more than {MAX_CALLS_PER_STEP}"


def _failure(text: str) -> _Result:
    return _Result(False, Answer(_clip(text)))


def _clip(text: str) -> str:
    return well_formed(clip(text, MAX_RESULT_CHARACTERS))


def _retry(output: parsers.Parsed, advice: str) -> list[ChatMessage]:
    return [{"role": "assistant", "content": output.content or "…"}, {"role": "user", "content": advice}]


def _calls_message(output: parsers.Parsed) -> ChatMessage:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in output.tool_calls
    ]
    message = {"role": "assistant", "content": output.content, "tool_calls": calls}
    # Reasoning models expect to find their thoughts again until they have answered.
    return {**message, "reasoning_content": output.reasoning} if output.reasoning else message


def _result_message(call: parsers.CallComplete, result: _Result) -> ChatMessage:
    text = result.answer.text if result.ok else f"Error: {result.answer.text}"
    return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text}
