"""What every engine that takes token ids shares: prompts, one-pass decisions, forced starts and parsing."""

import math
import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

import anyio

from chimein import parsers
from chimein.engines.base import Emit, Engine, Request, without_images
from chimein.errors import ContextOverflowError, EngineError
from chimein.prompts.template import ChatTemplate

EmitIds = Callable[[Sequence[int]], None]

# Less room than this for the output counts as a prompt that does not fit.
MIN_OUTPUT_TOKENS = 64
# No tokenizer averages more on real text, so a prompt beyond it is refused without being encoded.
MAX_CHARACTERS_PER_TOKEN = 16
# Choices that begin alike and have less probability than this between them share it evenly, to save a pass.
NEGLIGIBLE = 0.01
# Some templates print the date. A fixed opening always gets this one, so that neither its cache nor the
# model's answers change at midnight.
ANY_DAY = date(2027, 1, 4)
# A Unicode noncharacter, which shows where a message ends once a template has wrapped it.
_END = "\ufdd1"


class TokenEngine(Engine):
    """Subclasses supply two operations on token ids."""

    keeps_cache = True

    def __init__(self, name: str, template: ChatTemplate, context: int) -> None:
        self.name = name
        self.template = template
        self.context = context

    @abstractmethod
    async def next_logprobs(self, request: Request, ids: list[int], wanted: Sequence[int]) -> list[float]:
        """The log-probability of each wanted token coming next, from one forward pass."""

    @abstractmethod
    async def continue_ids(self, request: Request, ids: list[int], emit: EmitIds) -> bool:
        """Generate up to `request.max_tokens` ids. Return False if that limit ended the output.

        After a `request.start`, the first token must not be a stop: small models take the marker for all.
        """

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        prompt, opener = self._render(request)
        if opener is None:
            return None
        begun = prompt + opener + request.start
        encoded = [self._encode(begun + choice, request) for choice in choices]
        scores = [0.0] * len(choices)
        undivided = [(list(range(len(choices))), 1.0)]
        while undivided:
            group, probability = undivided.pop()
            if probability < NEGLIGIBLE or all(encoded[index] == encoded[group[0]] for index in group):
                for index in group:
                    scores[index] = probability / len(group)
            else:
                parts = await self._divide(request, {index: encoded[index] for index in group})
                undivided += [(part, probability * share) for part, share in parts]
        return scores

    async def _divide(self, request: Request, choices: dict[int, list[int]]) -> list[tuple[list[int], float]]:
        """Group choices by the first token at which they differ. One pass gives each group's share."""
        first, *others = choices.values()
        shared = min(common_prefix(first, other) for other in others)
        groups: dict[int, list[int]] = {}
        for index, ids in choices.items():
            if len(ids) > shared:
                groups.setdefault(ids[shared], []).append(index)
        logprobs = await self.next_logprobs(request, first[:shared], list(groups))
        if ended := [index for index, ids in choices.items() if len(ids) == shared]:
            # "deploy" beside "deploy_status" gets every next token that does not lead to a longer choice.
            shares = [math.exp(logprob) for logprob in logprobs]
            return [*zip(groups.values(), shares, strict=True), (ended, max(1 - sum(shares), 0.0))]
        weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
        return [
            (group, weight / sum(weights)) for group, weight in zip(groups.values(), weights, strict=True)
        ]

    async def generate(self, request: Request, emit: Emit) -> bool:
        prompt, opener = self._render(request)
        if request.must_call and request.tools and self.template.call_opener:
            return await self._call(request, prompt, emit, reasons=opener is None)
        if opener is None:
            return await self._write(request, prompt, "", emit, reasons=True)
        return await self._write(request, prompt, opener + request.start if request.start else "", emit)

    async def _call(self, request: Request, prompt: str, emit: Emit, *, reasons: bool) -> bool:
        """Let the model reason if it does. Unless it then makes a call itself, begin one for it."""
        if reasons:
            thoughts: list[str] = []
            called = False

            def until_it_answers(event: parsers.Event) -> None:
                nonlocal called
                if attempt.cancel_called:
                    return
                if isinstance(event, parsers.Content) and not called:
                    if event.text.strip():
                        attempt.cancel()
                    return
                if isinstance(event, parsers.Reasoning):
                    thoughts.append(event.text)
                called |= isinstance(event, parsers.CallStarted | parsers.CallFailed)
                emit(event)

            with anyio.CancelScope() as attempt:
                complete = await self._write(request, prompt, "", until_it_answers, reasons=True)
                if called or not (complete or attempt.cancel_called):
                    return complete
            reasoning = self.template.tokens.guard("".join(thoughts).rstrip())
            prompt += parsers.reasoning_block(self.template.format, prompt, reasoning)
        return await self._write(request, prompt, self.template.call_opener, emit)

    async def _write(
        self, request: Request, prompt: str, forced: str, emit: Emit, *, reasons: bool = False
    ) -> bool:
        """Continue a prompt. `forced` is parsed as the start of the output."""
        ids = self._encode(prompt + forced, request)
        allowed = request.max_tokens + (request.reasoning_tokens if reasons else 0)
        parser = parsers.TokenParser(
            self.template.format,
            self.template.tokenizer.backend_tokenizer,
            thinking=parsers.opens_reasoning(self.template.format, prompt),
            tools=list(request.tools),
        )

        def parse(new_ids: Sequence[int]) -> None:
            for event in parser.feed(new_ids):
                emit(event)

        parse(self.template.tokens.encode(forced))
        limited = replace(request, start=forced, max_tokens=min(allowed, self.context - len(ids)))
        complete = await self.continue_ids(limited, ids, parse)
        for event in parser.finish():
            emit(event)
        return complete

    async def p_end(self, request: Request, marks: Sequence[str] = ()) -> float | None:
        begun, closing = self._around_the_end(request, without_images(request.messages[-1])["content"])
        encode = self.template.tokens.encode
        # Some tokenizers spell a mark differently at the start of a text, so each is put after a letter.
        wanted = {*encode(closing)[:1], *(ids[1] for mark in marks if len(ids := encode(f"a{mark}")) == 2)}
        logprobs = await self.next_logprobs(request, self._encode(begun, request), sorted(wanted))
        return min(sum(map(math.exp, logprobs)), 1.0)

    def render(self, request: Request) -> str | None:
        return self._render(request)[0]

    async def warm(self, request: Request) -> None:
        ids = self._encode(self._render(request)[0], request)
        await self.next_logprobs(request, ids, ids[-1:])

    def fixed_ids(self, request: Request) -> list[int]:
        """How the prompt begins whatever its last message says, if it has a fixed opening."""
        if not request.fixed_opening:
            return []
        # The last token could merge with the first word of the message.
        return self.template.tokens.encode(self._around_the_end(request, "")[0])[:-1]

    def _around_the_end(self, request: Request, content: str) -> tuple[str, str]:
        """With `content` in the last message, the prompt up to the end of that, and the rest."""
        *earlier, last = request.messages
        marked = replace(request, messages=[*earlier, {**last, "content": content + _END}])
        begun, _, closing = self._render(marked)[0].rpartition(_END)
        return begun, closing

    def _render(self, request: Request) -> tuple[str, str | None]:
        """The prompt, and the text that opens its answer; None where the model has to reason first."""
        template, messages = self.template, list(map(without_images, request.messages))
        today = ANY_DAY if request.fixed_opening else None
        prompt = template.render(messages, request.tools, request.thinking, today)
        if parsers.may_reason(template.format, template.source, prompt):
            return prompt, None
        return prompt, parsers.answer_opener(template.format, prompt)

    def _encode(self, prompt: str, request: Request) -> list[int]:
        size = f"{len(prompt):,} characters"
        if len(prompt) <= self.context * MAX_CHARACTERS_PER_TOKEN:
            ids = self.template.tokens.encode(prompt)
            if len(ids) + min(request.max_tokens, MIN_OUTPUT_TOKENS) <= self.context:
                return ids
            size = f"{len(ids):,} tokens"
        raise ContextOverflowError(
            f"The prompt has {size}, and the context of {self.name} holds {self.context:,} tokens."
        )


def common_prefix(first: list[int], second: list[int]) -> int:
    """How many leading ids the two share."""
    low, high = 0, min(len(first), len(second))
    while low < high:  # Slices compare at C speed, which an element-by-element loop does not.
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def load_template(model: str, format: str | None = None) -> ChatTemplate:
    """Fetch a model's tokenizer and template, from a folder or the Hugging Face Hub. This blocks."""
    from transformers import AutoTokenizer, PreTrainedConfig, TokenizersBackend

    try:
        model_type = PreTrainedConfig.get_config_dict(model)[0].get("model_type")
        tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise cannot_load(model, error) from error
    if not isinstance(tokenizer, TokenizersBackend):
        raise EngineError(f"{model!r} has no tokenizer.json. Serve it behind a chat server instead.")
    return ChatTemplate(tokenizer, model_type, format)


def hide_progress_in_logs() -> None:
    """Outside a terminal, each redraw of a bar would be a line."""
    from transformers.utils import logging

    if not sys.stderr.isatty():
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def cannot_load(model: str, error: BaseException) -> EngineError:
    if os.path.isdir(model) and not os.path.exists(os.path.join(model, "config.json")):
        return EngineError(f"Cannot load the model {model!r}: that folder has no config.json.")
    if not os.path.exists(model) and (os.path.isabs(model) or model.startswith((".", "~"))):
        return EngineError(f"Cannot load the model {model!r}: there is no such folder.")
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    return EngineError(
        f"Cannot load the model {model!r}, which must be a folder or a Hugging Face name: {reason}"
    )
