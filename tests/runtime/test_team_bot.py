"""examples/team_bot.py, with a script for its model and for its router."""

import io
import runpy
import subprocess
import sys
import time
from pathlib import Path

import anyio

from chimein import ScriptedEngine

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "team_bot.py")
FIRST_RUN = """
import runpy, sys, anyio
from chimein import ScriptedEngine
from chimein.runtime import effects

async def choose_delegate(agent, question):
    return "reminders" if "remind" in question else "deploy"

effects.choose_delegate = choose_delegate
script = [
    "</response> </delegation> remind me in 5 minutes to check the build",
    "</response> I will.",
    "</response> </delegation> deploy payments to prod",
]
anyio.run(runpy.run_path(sys.argv[1])["main"], sys.argv[2], ScriptedEngine(script))
"""


def test_a_reminder_and_a_waiting_approval_survive_kill_9(tmp_path, monkeypatch, capsys):
    store = str(tmp_path / "team.db")
    command = [sys.executable, "-c", FIRST_RUN, EXAMPLE, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bot:
        try:
            bot.stdin.write("tom: ada remind me in 5 minutes to check the build\n")
            bot.stdin.write("sam: ada deploy payments to prod\n")
            bot.stdin.flush()
            assert any(line.startswith("Ada:") and "deploy payments to prod" in line for line in bot.stdout)
        finally:
            bot.kill()

    def run_again(lines, *script):
        monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
        anyio.run(runpy.run_path(EXAMPLE)["main"], store, ScriptedEngine(script))
        return [line for line in capsys.readouterr().out.splitlines() if line.startswith("Ada:")]

    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 301)
    assert run_again("sam: yes\n", "</response> Deployed payments to prod.") == [
        "Ada: tom, here is your reminder: check the build",
        "Ada: One moment.",
        "Ada: Deployed payments to prod.",
    ]
    assert run_again("ci: build 812 failed\n", "</response> Build 812 failed.") == ["Ada: Build 812 failed."]
