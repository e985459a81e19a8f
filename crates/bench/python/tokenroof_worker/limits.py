"""What the device reaches in PyTorch's barest loops: a copy, a sum and a square product."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from . import memory
from .devices import Call, Device
from .operators.float_products import dtype_named, keeps_up_with_float32, native_product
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
                "int8": self._product,
            }
            self._loops[limit] = makers.get(limit, lambda: self._float_product(limit))()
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

    def _side(self) -> int:
        side = 8192 if not self._device.is_host else 1024 if torch.get_num_threads() < 8 else 4096
        return 2048 if self._device.kind == "mps" else side

    def _product(self) -> tuple[Call, float]:
        side = self._side()
        values = torch.randint(-128, 128, (side, side), dtype=torch.int8)
        calls: list[Call] = []
        for dtype in fast_types(self._device.place):
            square = values.to(dtype).to(self._device.place)
            calls.append(functools.partial(multiply, square, square.clone().t()))
        self._device.host_seconds(calls)
        return min(calls, key=self._seconds), 2 * side**3

    def _float_product(self, name: str) -> tuple[Call, float]:
        """A host without instructions for a narrow type reaches its peak in float32."""
        place, side, dtype = self._device.place, self._side(), dtype_named(name)
        if self._device.is_host and not keeps_up_with_float32(dtype):
            dtype = torch.float32
        square = torch.randn(side, side).to(dtype).to(place)
        product = native_product(dtype, place, name == "tfloat32")
        return functools.partial(product, square, square.clone().t()), 2 * side**3
