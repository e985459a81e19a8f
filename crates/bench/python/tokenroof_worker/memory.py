"""Moves tensors between the pipe and the device."""

import contextlib
import ctypes
import math
import mmap
import sys

import torch
from torch import Tensor

from .channel import Channel
from .devices import Device

CACHE_LINE = 64


def bytes_of(tensor: Tensor) -> memoryview:
    """The memory of a contiguous tensor on the host, which the view keeps alive."""
    array = (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
    vars(array)["owner"] = tensor
    return memoryview(array).cast("B")


def allocate(
    device: Device, shape: tuple[int, ...], dtype: torch.dtype, count: int
) -> list[Tensor]:
    """On the host they lie as our own kernels' tensors do: side by side, in huge pages."""
    if not device.is_host or sys.platform != "linux":
        return [torch.empty(shape, dtype=dtype, device=device.place) for _ in range(count)]
    size = math.prod(shape)
    stride = math.ceil(size * dtype.itemsize / CACHE_LINE) * CACHE_LINE
    pages = mmap.mmap(-1, count * stride, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    flat = (
        torch.frombuffer(pages, dtype=dtype, count=size, offset=at * stride) for at in range(count)
    )
    return [tensor.view(shape).detach() for tensor in flat]


def receive(channel: Channel, device: Device, tensor: Tensor) -> None:
    if device.is_host:
        channel.read_into(bytes_of(tensor))
        return
    staged = torch.empty(tensor.shape, dtype=tensor.dtype)
    channel.read_into(bytes_of(staged))
    tensor.copy_(staged)
    device.finish()
