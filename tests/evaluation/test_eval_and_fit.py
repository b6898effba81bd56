import json
import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chimein.cli.commands import app
from chimein.errors import InputError
from chimein.evaluation.fitting import hold_out
from chimein.evaluation.transcripts import read_transcript

HELD_BACK = Path(__file__).parents[2] / "training" / "assistant-heldback.csv"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def scores(*arguments):
    return json.loads(run("eval", *arguments, "--decide", "cues", "--json").stdout)


def help_desk(path, seed, exchanges=300):
    """A room whose agent takes every question to the room, which the shipped weights leave alone."""
    chance, lines = random.Random(seed), []
    for _ in range(exchanges):
        speaker = chance.choice(["sam", "lee", "kim"])
        if chance.random() < 0.2:
            lines += [f"{speaker}: does anyone know where the key is?", "Desk: In the drawer."]
        else:
            lines.append(f"{speaker}: " + chance.choice(["nice weather", "and now lunch", "what a day"]))
    path.write_text("\n".join(lines))
    return path


def test_the_shipped_weights_handle_chats_that_they_were_not_fitted_on():
    found = scores(HELD_BACK)
    assert found["cues"]["balanced_accuracy"] >= 0.95 > found["name rule"]["balanced_accuracy"]
    assert found["cues"]["false_speak"] <= 0.03
    assert found["cues"]["right_by_kind"]["addressed"] == 1


def test_every_message_but_the_agents_gets_a_decision(tmp_path):
    (chat := tmp_path / "chat.txt").write_text(
        "sam: Lee, tea?\nsam: Ada, tea?\nAda: No.\nlee: Ada never does"
    )
    result = run("eval", chat, "--decide", "cues", "--decisions", out := tmp_path / "out.jsonl")
    written = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(d["id"], d["index"], d["speak"]) for d in written] == [("chat", n, n == 1) for n in (0, 1, 3)]
    assert all(d.keys() == {"id", "index", "p_speak", "speak"} for d in written)
    assert "has no labels" in result.stderr


def test_the_report_shows_scores_the_trade_off_and_mistakes():
    shown = run("eval", HELD_BACK, "--decide", "cues", "--talkativeness", 0, "--plot", "--mistakes", 2).stdout
    assert all(part in shown for part in ("Balanced accuracy", "name rule", "Recall: implicit", "█"))
    assert shown.count("Was silent in") == 2


def test_a_transcript_cannot_redraw_the_screen(tmp_path):
    (chat := tmp_path / "chat.csv").write_text("speaker,text,label,kind\nsam\a,Ada \x1b]0;x\a?,silent,\x1bc")
    shown = run("eval", chat, "--decide", "cues", "--mistakes", 1).stdout
    assert "sam\ufffd: Ada \ufffd]0;x\ufffd?" in shown
    assert all(line.isprintable() for line in shown.splitlines())


def test_labels_for_a_seat_that_nobody_takes_are_pointed_out(tmp_path):
    (chat := tmp_path / "chat.csv").write_text("speaker,text,label\nsam,Juno?,speak\nJuno,Yes.,")
    assert "'Ada' never speaks" in run("eval", chat, "--decide", "cues").stderr
    assert "never speaks" not in run("eval", chat, "--decide", "cues", "--name", "Juno").stderr


def test_fitting_learns_a_rooms_habits(tmp_path):
    result = run(
        "fit", help_desk(tmp_path / "old.txt", 1), "--name", "Desk", "--out", out := tmp_path / "w.json"
    )
    assert "before" in result.stdout
    assert "no gain" not in result.stdout
    new = help_desk(tmp_path / "new.txt", 2)
    before, after = (scores(new, "--name", "Desk", *extra)["cues"] for extra in ([], ["--weights", out]))
    assert after["balanced_accuracy"] > max(0.9, before["balanced_accuracy"] + 0.1)
    assert scores(HELD_BACK, "--weights", out)["cues"]["right_by_kind"]["addressed"] == 1


def test_no_message_is_both_fitted_and_tested(tmp_path):
    one = read_transcript(help_desk(tmp_path / "a.txt", 1), agent="Desk").conversations
    for conversations in (one, read_transcript(HELD_BACK).conversations):
        fitted, tested, whole = (
            {(each.id, n) for each in part for n, message in enumerate(each.messages) if message.label}
            for part in (*hold_out(conversations), conversations)
        )
        assert len(fitted) > len(tested) > 0
        assert (fitted & tested, fitted | tested) == (set(), whole)


def test_fit_refuses_what_cannot_work(tmp_path):
    few = help_desk(tmp_path / "few.txt", 1, exchanges=8)
    for out, cause in [("w.json", "at least 5"), ("few.txt", "reads it"), (".", "is a folder")]:
        with pytest.raises(InputError, match=cause):
            run("fit", few, "--name", "Desk", "--out", tmp_path / out)
    assert list(tmp_path.iterdir()) == [few]
