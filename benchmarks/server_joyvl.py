"""Starts JoyVL in its peer environment. The first argument is the folder that holds vllm_omni."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

JOYVL = "vllm_omni.experimental.fullduplex.joyvl"


def make_importable(folder: str) -> None:
    """JoyVL needs none of what the package's own __init__ imports: torch, diffusers and vLLM."""
    package = sys.modules["vllm_omni"] = ModuleType("vllm_omni")
    package.__path__ = [str(Path(folder, "vllm_omni"))]


if __name__ == "__main__":
    make_importable(sys.argv.pop(1))
    runpy.run_module(f"{JOYVL}.serving.server", run_name="__main__")
