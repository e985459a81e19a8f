"""What the device reaches in PyTorch's barest loops: a copy, a sum and a square product."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from . import memory
from .devices import Call, Device
from .operators.gemm import fast_types, multiply


class Limits:
    def __init__(self, device: Device, buffer_bytes: int) -> None:
        self._device = device
        self._buffer_bytes = buffer_bytes
        # Each with the bytes or operations of one call.
        self._loops: dict[str, tuple[Call, float]] = {}

    def rate(self, limit: str) -> float:
        call, amount = self.loop(limit)
        return amount / self._seconds(call)

    def loop(self, limit: str) -> tuple[Call, float]:
        if limit not in self._loops:
            makers: dict[str, Callable[[], tuple[Call, float]]] = {
                "copy": self._copy,
                "read": self._read,
                "compute": self._product,
            }
            self._loops[limit] = makers[limit]()
            self._device.host_seconds([self._loops[limit][0]])
        return self._loops[limit]

    def drop(self, limit: str) -> None:
        self._loops.pop(limit, None)

    def _seconds(self, call: Call) -> float:
        if self._device.is_host:
            return self._device.seconds_per_call([call], 0)
        return self._device.seconds_per_call([call] * 4, 1)

    def _buffer(self) -> Tensor:
        (buffer,) = memory.allocate(self._device, (self._buffer_bytes // 4,), torch.float32, 1)
        return buffer.fill_(1)

    def _copy(self) -> tuple[Call, float]:
        source, target = self._buffer(), self._buffer()
        return lambda: target.copy_(source), 2 * source.nbytes

    def _read(self) -> tuple[Call, float]:
        source = self._buffer()
        return source.sum, source.nbytes

    def _product(self) -> tuple[Call, float]:
        side = 8192 if not self._device.is_host else 1024 if torch.get_num_threads() < 8 else 4096
        side = 2048 if self._device.kind == "mps" else side
        values = torch.randint(-128, 128, (side, side), dtype=torch.int8)
        calls: list[Call] = []
        for dtype in fast_types(self._device.place):
            square = values.to(dtype).to(self._device.place)
            calls.append(functools.partial(multiply, square, square.clone().t()))
        self._device.host_seconds(calls)
        return min(calls, key=self._seconds), 2 * side**3
