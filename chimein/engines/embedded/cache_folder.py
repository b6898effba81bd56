"""Where the embedded engine keeps work from one start to the next. Losing any of it only costs time."""

import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import platformdirs
import torch
from transformers.utils.hub import cached_file

from chimein.engines.embedded.int8 import FORMAT

# Saving time is no reason to fill a disk.
SPARE_DISK_BYTES = 2 * 10**9


class CacheFolder:
    """One model's files. Their names change with anything that would change its rounded weights."""

    def __init__(self, model: str) -> None:
        # The model has just been loaded, so the hub need not be asked again.
        checkpoint = Path(cached_file(model, "config.json", local_files_only=True) or model).parent
        files = [
            (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns)
            for file in sorted(checkpoint.iterdir())
            if file.suffix in (".safetensors", ".bin")
        ]
        processor = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
        source = str(checkpoint.resolve()) if os.path.isdir(model) else model
        self.path = platformdirs.user_cache_path("chimein", appauthor=False) / "weights"
        self._any_version = f"{Path(source).name[:80]}-{digest(source)}-"
        self._version = f"{self._any_version}{digest(files, FORMAT, torch.__version__, processor)}"

    def file(self, ending: str) -> Path:
        return self.path / f"{self._version}{ending}"

    def files(self) -> list[Path]:
        """Those of earlier versions of the model too."""
        return [each for each in self.path.glob("*") if each.name.startswith(self._any_version)]

    def save(self, file: Path, contents: object, size: int) -> None:
        """The file appears whole, or not at all."""
        unfinished = self.file(f"-{uuid4().hex}.part")
        self.path.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.path).free < size + SPARE_DISK_BYTES:
            raise OSError("the disk is nearly full")
        try:
            with unfinished.open("wb") as opened:
                torch.save(contents, opened)
                opened.flush()
                os.fsync(opened.fileno())
            unfinished.replace(file)
        finally:
            with suppress(OSError):
                unfinished.unlink()


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:12]
