"""Rounded weights on disk, laid out as the processor reads them. A later start maps the file, and so takes
no time to prepare them. Processes that run the same model share that memory."""

import ctypes
import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import platformdirs
import torch
from torch import Tensor
from transformers.utils.hub import cached_file

from chimein.engines.embedded.int8 import FORMAT, Rounded
from chimein.log import log

# Saving time is no reason to fill a disk.
SPARE_DISK_BYTES = 2 * 10**9


class WeightCache:
    """One file for each model. Its name changes with anything that would change its contents."""

    def __init__(self, model: str) -> None:
        checkpoint = Path(cached_file(model, "config.json") or model).parent
        files = [
            (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns)
            for file in sorted(checkpoint.iterdir())
            if file.suffix in (".safetensors", ".bin")
        ]
        processor = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
        source = str(checkpoint.resolve()) if os.path.isdir(model) else model
        self._prefix = f"{Path(source).name[:80]}-{_digest(source)}-"
        self._folder = platformdirs.user_cache_path("chimein", appauthor=False) / "weights"
        self._file = self._folder / f"{self._prefix}{_digest(files, FORMAT, torch.__version__, processor)}.pt"

    def read(self) -> dict[str, Rounded]:
        """Each layer by its name, or nothing if there is no sound file."""
        try:
            layers = torch.load(self._file, mmap=True, weights_only=True)
            return {name: _restored(**layer) for name, layer in layers.items()}
        except Exception:  # A damaged file fails in many ways, and the cure for each is to write it again.
            return {}

    def write(self, layers: dict[str, Rounded]) -> None:
        """The file appears whole or not at all. A failure only means that the next start is slow too."""
        unfinished = self._folder / f"{self._prefix}{uuid4().hex}.part"
        try:
            stored = {name: _stored(layer) for name, layer in layers.items()}
            _restored(**next(iter(stored.values())))  # Not every build of torch could read it back.
            self._folder.mkdir(parents=True, exist_ok=True)
            for outdated in self._folder.iterdir():
                if outdated.name.startswith(self._prefix):
                    outdated.unlink(missing_ok=True)
            size = sum(layer["memory"].nbytes for layer in stored.values())
            if shutil.disk_usage(self._folder).free < size + SPARE_DISK_BYTES:
                raise OSError("the disk is nearly full")
            with unfinished.open("wb") as file:
                torch.save(stored, file)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self._file)
        except (OSError, RuntimeError, AttributeError) as error:
            log.warning("weights_not_cached", folder=str(self._folder), because=str(error))
        finally:
            with suppress(OSError):
                unfinished.unlink()


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:12]


def _stored(layer: Rounded) -> dict[str, Tensor]:
    """torch cannot save a packed tensor, so this gives a view of its memory, and oneDNN's account of that."""
    packed, operators = layer.packed, torch.ops.mkldnn
    memory = (ctypes.c_char * operators._nbytes(packed)).from_address(operators.data_ptr(packed))
    return {
        "memory": torch.frombuffer(memory, dtype=torch.int8),
        "layout": operators._get_mkldnn_serialized_md(packed),
        "shape": torch.tensor(packed.shape),
        "scales": layer.scales,
        "offsets": layer.offsets,
    }


def _restored(memory: Tensor, layout: Tensor, shape: Tensor, scales: Tensor, offsets: Tensor) -> Rounded:
    """Wrap the memory without copying it. Only torch's C interface can, for its compiled models."""
    library, handle = ctypes.CDLL(torch._C.__file__), ctypes.c_void_p()
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    strides = torch.zeros_like(shape)  # The layout takes their place.
    if library.aoti_torch_create_tensor_from_blob_v2(
        *(pointer(memory.data_ptr()), number(len(shape)), pointer(shape.data_ptr())),
        *(pointer(strides.data_ptr()), number(0), library.aoti_torch_dtype_int8()),
        *(library.aoti_torch_device_type_cpu(), 0, ctypes.byref(handle)),
        *(library.aoti_torch_layout__mkldnn(), pointer(layout.data_ptr()), number(len(layout))),
    ):
        raise RuntimeError("torch did not take the packed weights")
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer, pointer)
    capsule = signature(("PyCapsule_New", ctypes.pythonapi))(handle, None, None)
    return Rounded(torch._C._aoti.alloc_tensor_by_stealing_from_void_ptr(capsule), scales, offsets, memory)
