"""Rounded weights on disk, laid out as the processor reads them. A later start maps the file, and so takes
no time to prepare them. Processes that run the same model share that memory."""

import ctypes

import torch
from torch import Tensor

from chimein.engines.embedded import pages
from chimein.engines.embedded.cache_folder import CacheFolder
from chimein.engines.embedded.int8 import Rounded
from chimein.log import log


class WeightCache:
    def __init__(self, model: str) -> None:
        self._folder = CacheFolder(model)
        self._file = self._folder.file(".pt")

    def read(self) -> dict[str, Rounded]:
        """Each layer by its name, or nothing if there is no sound file."""
        try:
            layers = torch.load(self._file, mmap=True, weights_only=True)
            pages.prefer_huge([layer["memory"] for layer in layers.values()])
            return {name: _restored(**layer) for name, layer in layers.items()}
        except Exception:  # A damaged file fails in many ways, and the cure for each is to write it again.
            return {}

    def write(self, layers: dict[str, Rounded]) -> None:
        """A failure only means that the next start is slow too."""
        try:
            stored = {name: _stored(layer) for name, layer in layers.items()}
            _restored(**next(iter(stored.values())))  # Not every build of torch could read it back.
            for outdated in self._folder.files():
                outdated.unlink(missing_ok=True)
            self._folder.save(self._file, stored, sum(layer["memory"].nbytes for layer in stored.values()))
        except (OSError, RuntimeError, AttributeError) as error:
            log.warning("weights_not_cached", folder=str(self._folder.path), because=str(error))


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
