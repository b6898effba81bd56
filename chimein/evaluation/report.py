"""Scores as text for a terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from chimein.core.cues import Cue
from chimein.core.policy import Situation, cues
from chimein.evaluation.metrics import Decision, Scores, score, worst_mistakes
from chimein.text import printable

_ROWS = {
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "false_speak": "False-speak rate",
    "recall_at_5": "Recall at 5% false-speak",
    "asked_model": "Turns decided by the model",
}
_BAR = 25


def table(decisions: Sequence[Decision], columns: Mapping[str, Scores]) -> str:
    labelled = [decision for decision in decisions if decision.message.label]
    kinds = [decision.kind for decision in labelled]
    rows = {title: [getattr(each, field) for each in columns.values()] for field, title in _ROWS.items()}
    for kind in sorted(set(kinds)):
        rows[f"Recall: {printable(kind)} ({kinds.count(kind):,})"] = [
            each.right_by_kind[kind] for each in columns.values()
        ]
    return "\n".join(
        [
            f"{len(labelled):,} labelled messages, {sum(d.should_speak for d in labelled):,} of them `speak`",
            " " * 30 + "".join(f"{name:>11}" for name in columns),
            *(
                f"{title:30}" + "".join(f"{_percent(v):>11}" for v in values)
                for title, values in rows.items()
            ),
        ]
    )


def trade_off(decisions: Sequence[Decision]) -> str:
    """What the cues alone would do at each talkativeness."""
    lines = [f"Talkativeness  {'Recall':{_BAR + 9}}False-speak rate"]
    for tenths in range(10):
        scores = score([replace(each, speak=_speaks(each.cue, tenths / 10)) for each in decisions])
        lines.append(f"{tenths / 10:13.1f}  {_bar(scores.recall)}  {_bar(scores.false_speak)}".rstrip())
    return "\n".join(lines)


def mistakes(decisions: Sequence[Decision], count: int) -> str:
    lines = []
    for each in worst_mistakes(decisions, count):
        did = "Spoke" if each.speak else "Was silent"
        why = "; ".join(each.cue.reasons)
        lines.append(f"{did} in {each.conversation.id}, message {each.index} (p = {each.p_speak:.2f}: {why})")
        shown = each.conversation.messages[max(each.index - 2, 0) : each.index + 1]
        lines += [f"    {message.speaker}: {' '.join(message.text.split())[:160]}" for message in shown]
    return "\n".join(map(printable, lines)) or "No mistakes."


def _speaks(cue: Cue, talkativeness: float) -> bool:
    return cues(Situation("", "", "", cue, talkativeness))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _bar(share: float | None) -> str:
    return f"{_percent(share):>6} {'█' * round((share or 0) * _BAR):{_BAR}}"
