"""Advice to Linux about the memory that holds weights. Elsewhere these do nothing."""

import ctypes
import mmap
import platform
from collections.abc import Sequence

from torch import Tensor

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release(weight: Tensor) -> None:
    """Give up the pages of a weight that will not be read again. It is part of a mapped file, which would
    otherwise stay in this process's memory until the last layer had been replaced."""
    if GLIBC and weight.is_contiguous():
        _advise(weight.data_ptr(), weight.data_ptr() + weight.nbytes, mmap.MADV_DONTNEED)


def release_freed() -> None:
    """The allocator would hold on to the wide copies of weights, which is 1 GB for a 1.7B model."""
    if GLIBC:
        GLIBC.malloc_trim(0)


def prefer_huge(mapped: Sequence[Tensor]) -> None:
    """For tensors from one mapped file. Every pass reads them all, and with small pages the processor spends
    about a sixth of that time finding out where each page is."""
    if GLIBC and mapped:
        end = max(each.data_ptr() + each.nbytes for each in mapped)
        _advise(min(each.data_ptr() for each in mapped), end, mmap.MADV_HUGEPAGE)


def _advise(start: int, end: int, advice: int) -> None:
    """It applies to the whole pages between the two addresses."""
    start = -(-start // mmap.PAGESIZE) * mmap.PAGESIZE
    length = (end - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if GLIBC and length > 0:
        GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)
