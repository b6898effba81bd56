"""Short questions that the runtime puts to the model about a line, each with a few worked examples.

Their prompts are the same in every room, so an engine reads each of them once.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from chimein import parsers
from chimein.agents.agent import well_formed
from chimein.agents.delegate import Delegate
from chimein.agents.instructions import with_examples
from chimein.engines.base import Engine, Priority, Request
from chimein.prompts.escaping import clip, quote, quote_name
from chimein.prompts.template import ChatMessage

MAX_CHARACTERS = 600
# The probability given to what a model writes, where the engine cannot score the alternatives.
WRITTEN = 0.97
NONE = "none"


@dataclass(frozen=True)
class Task:
    name: str
    rules: str
    examples: Sequence[tuple[str, str]]
    choices: Sequence[str] = ()

    @cached_property
    def _opening(self) -> list[ChatMessage]:
        return with_examples(self.rules, self.examples)

    def request(self, text: str, max_tokens: int = 12, priority: Priority = Priority.LIVE) -> Request:
        messages = [*self._opening, {"role": "user", "content": text}]
        return Request(
            messages, key=f"\n{self.name}", max_tokens=max_tokens, priority=priority, fixed_opening=True
        )

    async def write(self, engine: Engine, text: str, max_tokens: int = 12) -> str:
        """The model's answer, or nothing if it ran on."""
        events: list[parsers.Event] = []
        complete = await engine.generate(self.request(text, max_tokens), events.append)
        return well_formed(parsers.collect(events).content.strip()) if complete else ""

    async def choose(
        self, engine: Engine, text: str, *, only_scored: bool = False
    ) -> Mapping[str, float] | None:
        """The probability of each choice, from one pass or one short call. None if the model picks none."""
        if scores := await engine.score(self.request(text), self.choices):
            return dict(zip(self.choices, scores, strict=True))
        if only_scored:
            return None
        written = (await self.write(engine, text)).casefold().lstrip("\"'`*")
        named = [each for each in self.choices if re.match(rf"{re.escape(each.casefold())}(?!\w)", written)]
        if not named:
            return None
        rest = (1 - WRITTEN) / (len(self.choices) - 1)
        return dict.fromkeys(self.choices, rest) | {max(named, key=len): WRITTEN}


def shown(text: str) -> str:
    return quote(clip(text, MAX_CHARACTERS))


def transcript(lines: Sequence[tuple[str, str]]) -> str:
    return "\n".join(
        f"{quote_name(speaker)}: {quote(clip(text, MAX_CHARACTERS // 2))}" for speaker, text in lines
    )


FOLLOWS_UP = Task(
    "follows up",
    "People are talking in a group chat that has an AI assistant. Read the last line. "
    'Reply "assistant" if it asks the assistant for something, or corrects a request to it. '
    'Reply "people" if it is a remark, or is meant for the other people.',
    (
        ("Ivo: when does the pool close\nassistant: At 18:45.\nIvo: and on saturdays", "assistant"),
        ("Noor: how tall is everest\nassistant: 8,849 metres.\nNoor: wow ok not climbing that", "people"),
        ("Ivo: when is the last train\nassistant: 23:10.\nNoor: should we just share a taxi?", "people"),
        ("Noor: define osmosis\nassistant: Water crossing a membrane.\nIvo: simpler please", "assistant"),
        ("Ivo: is the toner low\nassistant: Very.\nIvo: argh. get another one", "assistant"),
        ("Ivo: is my parcel here\nassistant: Not yet.\nIvo: ugh, typical. off to lunch", "people"),
        (
            "Ivo: price of the red chair\nassistant: 40 euros.\nNoor: hi all\nIvo: sorry, the green one",
            "assistant",
        ),
        ("Noor: is the museum open\nassistant: Until five.\nNoor: great. who else is up for it", "people"),
    ),
    ("assistant", "people"),
)

IS_NAME = Task(
    "is name",
    'Reply "name" if the words are what a person is called, and "topic" if they are anything else.',
    (("Tomas", "name"), ("Lactose intolerant", "topic"), ("Pottery", "topic"), ("priyanka", "name")),
    ("topic", "name"),
)

# For a line without the agent's name. If the line was about the agent, only part of a sentence is left.
IS_WHOLE = Task(
    "is whole",
    'Reply "request" if the text is a whole question or request, even without a question mark. '
    'Reply "fragment" if it is a statement whose subject is missing.',
    (
        ("is copper heavier than iron", "request"),
        ("is so much quicker than my old phone", "fragment"),
        ("did the whole rota for us yesterday", "fragment"),
        ("did the parcel come", "request"),
        ("takes no prisoners haha", "fragment"),
        ("prices for the big tent", "request"),
        ("has dad left yet", "request"),
        ("has the best jokes", "fragment"),
        ("also the times for sunday", "request"),
        ("i never really trusted", "fragment"),
    ),
    ("request", "fragment"),
)

KIND = Task(
    "kind",
    "Say what kind of request each message is, in one word.\n"
    "general: anyone well read could answer it: facts, meanings, advice, writing, code, jokes, small talk.\n"
    "lookup: it needs current, local or private information.\n"
    "action: it asks for something to be done or changed in the world.\n"
    "recap: it is about what people said or decided in this chat.",
    (
        ("who painted guernica", "general"),
        ("is the 8:15 running late", "lookup"),
        ("water my plants", "action"),
        ("what did ivo say about the roof", "recap"),
        ("write a script that renames my photos", "general"),
        ("find me a dentist nearby", "lookup"),
        ("sum up the last hour", "recap"),
        ("text noor that im outside", "action"),
        ("what does rsvp mean", "general"),
        ("did the invoice get paid", "lookup"),
        ("can you cancel booking 17", "action"),
        ("how do i get wine out of a carpet", "general"),
        ("are dogs allowed here", "lookup"),
        ("excel formula to total the paid rows in my sheet", "general"),
        ("which colour did we settle on", "recap"),
        ("gimme 3 ideas for a card to my neighbour", "general"),
    ),
    ("general", "lookup", "action", "recap"),
)

CAN_DO = Task(
    "can do",
    "Say whether the tool can carry out the request, yes or no. "
    "A tool that only looks things up cannot change them. A tool that only acts cannot answer questions.",
    (
        ("Tool: Looks up parcels by number.\nRequest: redirect parcel 88 to my office", "no"),
        ("Tool: The guest list.\nRequest: put dara on it", "yes"),
        ("Tool: Prints a label.\nRequest: did my label get printed", "no"),
        ("Tool: Searches the recipe book.\nRequest: i need a soup for tonight", "yes"),
        ("Tool: Shows and edits the seating plan.\nRequest: who is at table 2", "yes"),
        ("Tool: Which seats are free.\nRequest: reserve seat 4", "no"),
        ("Tool: Locks the garage.\nRequest: how do garage locks work", "no"),
        ("Tool: Library loans, renewals and fines.\nRequest: pay my fine", "yes"),
    ),
    ("yes", "no"),
)

ANSWERS = Task(
    "answers",
    'Reply "yes" if the note holds the answer to the question, and "no" if it does not.',
    (
        ("Note: Ivo: the plumber is coming at 9 on monday\nQuestion: when is the plumber due", "yes"),
        ("Note: Noor: i hope the pool is open late\nQuestion: when does the pool close", "no"),
        ("Note: The red chair is oak, weighs 6 kg and costs 40 euros.\nQuestion: what is it made of", "yes"),
        ("Note: Parcel PX-17 is in Leeds.\nQuestion: where is PX-19", "no"),
        ("Note: The museum is open until five on Friday.\nQuestion: is it free to get in", "no"),
        ("Note: Noor: ok lets do the gig in dara's barn\nQuestion: where is the gig", "yes"),
        ("Note: Ivo: we must be low on flour by now\nQuestion: how much flour is there", "no"),
    ),
    ("yes", "no"),
)

CLAIMS = Task(
    "claims",
    'Reply "yes" if the message says that its writer has done, or will do, something in the real world. '
    'Reply "no" if it declines, explains, remembers or only writes some text.',
    (
        ("Sure, I've watered your plants.", "yes"),
        ("Sorry, I can't book tables.", "no"),
        ("I'll send that to Noor right away.", "yes"),
        ("Here is a short poem: Rain on the roof...", "no"),
        ("Booking 17 is now cancelled.", "yes"),
        ("Noted, I'll remember that.", "no"),
    ),
    ("yes", "no"),
)

STAND_ALONE = Task(
    "stand alone",
    "Rewrite the last line so that it makes sense without the chat. Keep its words, and add only the subject "
    "that it refers to. If it makes sense already, repeat it. Do not answer it.",
    (
        ("Noor: where is parcel PX-17\nassistant: In Leeds.\nNoor: oops i meant 19", "where is parcel PX-19"),
        ("Ivo: is the lift fixed\nassistant: Yes.\nIvo: height of everest?", "height of everest?"),
        ("Noor: who teaches yoga\nassistant: Dara does.\nNoor: whats her email", "whats Dara's email"),
        (
            "Ivo: price of the red chair\nassistant: 40 euros.\nIvo: order two of those",
            "order two red chairs",
        ),
        (
            "Noor: how do i descale the kettle\nassistant: Use vinegar.\nNoor: how long does that take",
            "how long does it take to descale the kettle",
        ),
    ),
)


# For a fragment, which is always the earlier question again with one thing changed.
ASK_AGAIN = Task(
    "ask again",
    "Write the earlier question again, changed as the follow-up says. Do not answer it.",
    (
        (
            "Earlier: when does the pool close on friday\nFollow-up: and sunday?",
            "when does the pool close on sunday",
        ),
        ("Earlier: has parcel PX-17 left\nFollow-up: what about 19", "has parcel PX-19 left"),
        ("Earlier: anyone know the price of the red chair\nFollow-up: lamp?", "price of the lamp"),
    ),
)


def which_delegate(delegates: Sequence[Delegate]) -> Task:
    """Each description serves as its delegate's worked example, among requests that suit none."""
    names = [quote(each.name) for each in delegates]
    none = next(word for word in (NONE + "_" * count for count in range(len(names) + 1)) if word not in names)
    listed = "\n".join(
        f"{name}: {shown(each.description)}" for name, each in zip(names, delegates, strict=True)
    )
    examples = [("who painted guernica", none), ("what are you able to do", none), ("write me a haiku", none)]
    for place, (name, each) in enumerate(zip(names, delegates, strict=True)):
        asked = each.examples[0] if each.examples else each.description.rstrip(".").lower()
        examples.insert(min(2 * place, len(examples) - 1), (shown(asked), name))
    rules = (
        f"An assistant has these tools:\n{listed}\nReply with the name of the tool that suits the request. "
        f'Reply "{none}" for small talk, general knowledge, and anything that no tool covers.'
    )
    return Task(f"which of {names}", rules, examples, (*names, none))
