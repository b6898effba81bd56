"""Starts JoyVL in its peer environment. The first argument is the folder that holds vllm_omni."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    # JoyVL needs none of what the package's own __init__ imports: torch, diffusers and vLLM.
    package = sys.modules["vllm_omni"] = ModuleType("vllm_omni")
    package.__path__ = [str(Path(sys.argv.pop(1), "vllm_omni"))]
    runpy.run_module("vllm_omni.experimental.fullduplex.joyvl.serving.server", run_name="__main__")
