"""Refits the shipped cue weights: `python training/refit.py CORPUS_FOLDER`.

The folder holds irc-train.jsonl and meetings-train.jsonl (see docs/turn-taking.md).
"""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from chimein.core.cues.weights import SHIPPED, Weights
from chimein.evaluation.fitting import Example, examples, train
from chimein.evaluation.transcripts import Conversation, Utterance, read_transcript

CHATS = Path(__file__).with_name("assistant-train.csv")
CREDIT = (
    "Fitted on adaptations of the IRC disentanglement corpus (Kummerfeld et al., ACL 2019, "
    "https://github.com/jkkummerfeld/irc-disentanglement) and the AMI Meeting Corpus (Carletta et al., "
    "MLMI 2005, https://groups.inf.ed.ac.uk/ami/corpus/), both CC BY 4.0, whose authors do not endorse "
    "this work; and on model-written, model-labelled assistant chats."
)
SHARES = {"irc": 0.55, "meetings": 0.27, "chats": 0.18}
HIDDEN_UNITS = 16
STIFFNESS = 0.001
STEPS = 4000
ROOMS = 600


def main(corpus: Path, out: Annotated[Path, typer.Option()] = SHIPPED) -> None:
    sets = {
        name: examples(read_transcript(corpus / f"{name}-train.jsonl").conversations)
        for name in ("irc", "meetings")
    }
    sets["chats"] = examples(varied_rooms(read_transcript(CHATS).conversations))
    out.write_text(fit(sets).to_json(), encoding="utf-8")


def fit(sets: dict[str, list[Example]], seed: int = 0) -> Weights:
    chance = random.Random(seed)

    def noise(spread: float) -> tuple[float, ...]:
        return tuple(chance.gauss(0, spread) for _ in range(HIDDEN_UNITS))

    names = sorted({feature for each in sets.values() for example in each for feature in example.features})
    rows = {name: noise(0.05) for name in names}
    start = Weights(credit=CREDIT, output_bias=0, output=noise(0.3), bias=(0.1,) * HIDDEN_UNITS, rows=rows)
    shared = [(sets[name], share) for name, share in SHARES.items()]
    return train(shared, start, anchored=False, stiffness=STIFFNESS, steps=STEPS, seed=seed)


def varied_rooms(chats: Sequence[Conversation]) -> Iterator[Conversation]:
    """The chats are short, tidy and untimed. Live rooms are not, and the weights must not lean on that."""
    chance = random.Random(0)
    yield from chats
    for number in range(ROOMS):
        parts = chance.sample(chats, chance.choice((1, 1, 2, 3, 4)))
        gap, same_people = chance.choice((0, 3, 10, 40)), chance.random() < 0.7
        now, messages = 0.0, []
        for part in parts:
            spoken, wordy = chance.random() < 0.25, chance.random() < 0.4
            for message in _recast(part, parts[0], same_people):
                now += gap * chance.expovariate(1)
                text = message.text
                if message.label is None and wordy:
                    text = "Here is some more to read about it. " * chance.randint(1, 6) + text
                elif message.label and spoken:
                    text = text.lower().translate(dict.fromkeys(map(ord, ",.!?¿¡")))
                messages.append(message.model_copy(update={"text": text, "at": now}))
        yield Conversation(f"varied/{number}", parts[0].agent, messages)


def _recast(part: Conversation, first: Conversation, same_people: bool) -> Iterator[Utterance]:
    """Give `part` the agent of `first` and, if `same_people`, its people too."""
    names = {part.agent: first.agent}
    if same_people:
        names |= dict(zip(_people(part), _people(first), strict=False))
    by_folded = {old.casefold(): new for old, new in names.items()}
    pattern = re.compile(rf"(?<![a-z])({'|'.join(map(re.escape, names))})(?![a-z])", re.IGNORECASE)
    for message in part.messages:
        text = pattern.sub(lambda match: by_folded[match[0].casefold()], message.text)
        yield message.model_copy(
            update={"speaker": names.get(message.speaker, message.speaker), "text": text}
        )


def _people(chat: Conversation) -> list[str]:
    return list(dict.fromkeys(message.speaker for message in chat.messages if not chat.is_own(message)))


if __name__ == "__main__":
    typer.run(main)
