"""Fits the cue weights to labelled conversations."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chimein.core.cues import Cues, Weights
from chimein.errors import InputError
from chimein.evaluation.transcripts import Conversation

Array = NDArray[np.float32]

BATCH = 256
# The share of features hidden at each step. Many say much the same, and none should carry a decision alone.
DROPOUT = 0.2
HELD_OUT_SHARE = 0.25
MIN_EXAMPLES = 5  # Of each label.


class Example(NamedTuple):
    features: list[str]
    speak: bool


def examples(conversations: Iterable[Conversation], aliases: Sequence[str] = ()) -> list[Example]:
    found = []
    for conversation in conversations:
        cues = Cues(conversation.agent, aliases=aliases)
        for line in conversation.messages:
            if conversation.is_own(line):
                cues.said(line.text, line.at)
                continue
            seen = cues.observe(
                line.speaker, line.text, line.at, reply_to=line.reply_to, mentions=line.mentions
            )
            if line.label:
                found.append(Example(seen.features, line.label == "speak"))
    return found


def hold_out(conversations: Sequence[Conversation]) -> tuple[list[Conversation], list[Conversation]]:
    """Split into (to fit on, to test on): whole conversations if there are enough, else each one's end."""
    if count := int(len(conversations) * HELD_OUT_SHARE):
        shuffled = random.Random(0).sample(conversations, len(conversations))
        return shuffled[count:], shuffled[:count]
    fitted, tested = [], []
    for each in conversations:
        cut = int(len(each.messages) * (1 - HELD_OUT_SHARE))
        context = [message.model_copy(update={"label": None}) for message in each.messages[:cut]]
        fitted.append(replace(each, messages=each.messages[:cut]))
        tested.append(replace(each, messages=context + each.messages[cut:]))
    return fitted, tested


def adapt(start: Weights, data: Sequence[Example]) -> Weights:
    """Move `start` towards a user's examples. The fewer they are, the less it moves."""
    speak = sum(example.speak for example in data)
    if (rarer := min(speak, len(data) - speak)) < MIN_EXAMPLES:
        raise InputError(
            f"Fitting needs at least {MIN_EXAMPLES} messages that the agent answers and {MIN_EXAMPLES} that "
            f"it does not. After holding some out, there are {speak} and {len(data) - speak}."
        )
    fitted = train([(data, 1.0)], start, anchored=True, stiffness=0.002 + 5 / rarer, steps=1500)
    return fitted.model_copy(update={"credit": f"Adapted by `chimein fit` from: {start.credit}"})


def train(
    sets: Sequence[tuple[Sequence[Example], float]],
    start: Weights,
    *,
    anchored: bool,
    stiffness: float,
    steps: int,
    seed: int = 0,
) -> Weights:
    """Minimise the log loss from `start`, giving each set its share, split evenly between its two labels.

    `stiffness` pulls the weights back to `start` if `anchored`, and otherwise to zero.
    """
    data = [example for each, _ in sets for example in each]
    names = sorted({*start.rows, *(feature for example in data for feature in example.features)})
    present = _design_matrix(data, names)
    speak = np.array([example.speak for example in data], np.float32)
    chances = np.concatenate([_balanced(each) * share for each, share in sets])
    chance = np.random.default_rng(seed)
    batches = chance.choice(len(data), (steps, BATCH), p=chances / chances.sum())

    rows = [start.rows.get(name, (0.0,) * len(start.bias)) for name in names]
    layers = [
        np.array(values, np.float32) for values in (rows, start.bias, start.output, [start.output_bias])
    ]
    anchors = [layer * anchored for layer in layers]
    means, squares = [layer * 0 for layer in layers], [layer * 0 for layer in layers]
    for step, batch in enumerate(batches):
        kept = present[batch] & (chance.random((BATCH, len(names)), np.float32) >= DROPOUT)
        gradients = _gradients(layers, kept / np.float32(1 - DROPOUT), speak[batch])
        for layer, gradient, anchor, mean, square in zip(
            layers, gradients, anchors, means, squares, strict=True
        ):
            gradient += stiffness * (layer - anchor)
            mean += 0.1 * (gradient - mean)  # Adam, with a rate that falls to zero.
            square += 0.01 * (gradient**2 - square)
            layer -= 0.005 * (1 - step / steps) * mean / (np.sqrt(square) + 1e-8)

    # Adding zero turns -0.0 into 0.0.
    matrix, bias, output, (output_bias,) = ((layer.astype(float).round(3) + 0).tolist() for layer in layers)
    by_name = dict(zip(names, matrix, strict=True))
    return Weights(credit=start.credit, output_bias=output_bias, output=output, bias=bias, rows=by_name)


def _design_matrix(data: Sequence[Example], names: Sequence[str]) -> NDArray[np.bool_]:
    columns = {name: column for column, name in enumerate(names)}
    present = np.zeros((len(data), len(names)), np.bool_)
    for row, example in zip(present, data, strict=True):
        row[[columns[feature] for feature in example.features]] = True
    return present


def _balanced(data: Sequence[Example]) -> NDArray[np.float64]:
    labels = np.array([example.speak for example in data], np.intp)
    return 1 / np.bincount(labels)[labels]


def _gradients(layers: Sequence[Array], present: Array, speak: Array) -> list[Array]:
    rows, bias, output, output_bias = layers
    hidden = np.maximum(present @ rows + bias, 0)
    error = ((1 + np.tanh((hidden @ output + output_bias) / 2)) / 2 - speak) / len(speak)
    back = np.outer(error, output) * (hidden > 0)
    return [present.T @ back, back.sum(0), hidden.T @ error, error.sum(keepdims=True)]
