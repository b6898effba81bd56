"""Peers run in virtual environments of their own, so that their pins never meet ours."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs

_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of an environment that holds `requirements`. It is built when first needed."""
    digest = hashlib.sha256(repr((sys.version, sorted(requirements))).encode()).hexdigest()[:8]
    home = platformdirs.user_cache_path("chimein") / "peers" / f"{name}-{digest}"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    ready = home / "ready"  # Written last, so that an interrupted install starts again.
    if not ready.exists():
        print(f"Installing {' '.join(requirements)} into {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        uv = shutil.which("uv")
        install: list[str | Path]
        install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "--quiet", *requirements], check=True, stdout=sys.stderr)
        ready.touch()
    return python


def ask_peer(python: Path, module: str, request: object) -> Any:
    """Run one of our modules in a peer's environment: JSON on its input, JSON on its last line of output."""
    done = subprocess.run(
        [python, "-m", module],
        input=json.dumps(request),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        env=os.environ | _NO_TELEMETRY,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])
