"""Memory for a huge tensor of which a test uses little, such as a paged cache. What is never touched costs nothing."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os

_PAGE_BYTES = 4096  # as KM_PAGE_SHIFT in native/c/runtime.h

_PATTERN_BYTES = 32 << 20
# Python's mmap module lacks these two of Linux's flags.
_MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000


class SparseMemory:
    """Addresses that read as one repeated byte. The system gives a page its own memory when it is first written."""

    def __init__(self, size: int, fill_byte: int) -> None:
        self.size = size
        self.buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        if fill_byte:
            self._cover_with(_pattern_file(fill_byte))
        # The native engine sets the entry of each page that a kernel writes.
        self.written_pages = bytearray(size // _PAGE_BYTES + 1)
        self.bytes_touched_by_torch = 0

    @property
    def used_bytes(self) -> int:
        return min(self.size, self.written_pages.count(1) * _PAGE_BYTES + self.bytes_touched_by_torch)

    def _cover_with(self, pattern_file: int) -> None:
        """Map private copies of the file over the whole buffer, end to end."""
        libc = ctypes.CDLL(None, use_errno=True)
        libc.mmap.restype = ctypes.c_void_p
        libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.buffer))
        access = mmap.PROT_READ | mmap.PROT_WRITE
        flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
        for offset in range(0, self.size, _PATTERN_BYTES):
            length = min(_PATTERN_BYTES, self.size - offset)
            if libc.mmap(start + offset, length, access, flags, pattern_file, 0) != start + offset:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _pattern_file(fill_byte: int) -> int:
    """Return the descriptor of a file in memory that is full of this byte."""
    descriptor = os.memfd_create("kernelmatrix-poison")
    os.write(descriptor, bytes([fill_byte]) * _PATTERN_BYTES)
    return descriptor
