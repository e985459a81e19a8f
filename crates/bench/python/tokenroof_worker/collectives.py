"""One rank's worker in torch.distributed. tokenroof keeps the ranks' requests in step."""

import datetime
import os
import sys
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

from . import memory
from .channel import Channel, Message
from .devices import Call, Device, open_device
from .errors import Refusal, Spoiled, summary

LIBRARIES = {"cpu": "gloo", "cuda": "nccl", "hpu": "hccl", "xpu": "xccl"}
# As no result is: the check sees an element that was left unwritten.
UNWRITTEN = -128
LEAST_SECONDS_TO_JOIN = 100

Collective = Callable[[Tensor, Tensor, "dist.ProcessGroup"], object]

COLLECTIVES: dict[str, Collective] = {
    # In place, which is the only way that PyTorch has.
    "all_reduce": lambda dst, _, group: dist.all_reduce(dst, group=group),
    "all_gather": lambda dst, src, group: dist.all_gather_into_tensor(dst, src, group=group),
    "reduce_scatter": lambda dst, src, group: dist.reduce_scatter_tensor(dst, src, group=group),
    "all_to_all": lambda dst, src, group: dist.all_to_all_single(dst, src, group=group),
}


class Member:
    def __init__(self, channel: Channel, request: Message) -> None:
        self._channel = channel
        self.device = open_device(request)
        self._library = _library(self.device)
        os.environ.update(MASTER_ADDR=request["host"], MASTER_PORT=request["port"])
        if sys.platform == "linux" and request["host"] in ("127.0.0.1", "localhost"):
            # Else gloo goes by the machine's name, which may not resolve.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        seconds = min(max(request["timeout"], LEAST_SECONDS_TO_JOIN), 1e8)
        self._timeout = datetime.timedelta(seconds=seconds)
        # The ranks agree through gloo, so that a device's failure can still be told to all.
        dist.init_process_group(
            "gloo", rank=request["rank"], world_size=request["world_size"], timeout=self._timeout
        )
        self._groups: dict[int, dist.ProcessGroup] = {}
        self._case: Buffers | None = None

    def describe(self) -> Message:
        return {"device": self.device.identity(), "library": self._library}

    def answer(self, request: Message) -> tuple[object, list[memoryview]]:
        match request["command"]:
            case "highest":
                return _highest(request["value"]), []
            case "load":
                group = self._group(request["ranks"])
                if request["lengths"]:
                    self._case = Buffers(self._channel, self.device, request, group)
            case "outputs" if self._case:
                return None, [self._case.outputs()]
            case "sample":
                if self._case:
                    self._case.reset()
                _highest(0)
                return self._case.seconds_per_call(request["calls"]) if self._case else 0, []
            case "unload":
                self._case = None
        return None, []

    def is_sound(self) -> bool:
        try:
            self.device.finish()
        except Exception:
            return False
        return True

    def _group(self, ranks: int) -> "dist.ProcessGroup":
        if ranks not in self._groups:
            self._groups[ranks] = dist.new_group(
                list(range(ranks)), timeout=self._timeout, backend=self._library
            )
        return self._groups[ranks]


class Buffers:
    def __init__(
        self, channel: Channel, device: Device, request: Message, group: "dist.ProcessGroup"
    ) -> None:
        self._device, self._in_place = device, request["operator"] == "all_reduce"
        dtype = getattr(torch, request["dtype"])
        src, dst = (memory.allocate(device, (size,), dtype, 1)[0] for size in request["lengths"])
        for tensor in (src, dst):
            memory.receive(channel, device, tensor)
        self._src, self._dst = src, dst
        collective = COLLECTIVES[request["operator"]]
        self._call: Call = lambda: collective(dst, src, group)

    def reset(self) -> None:
        if self._in_place:
            self._dst.copy_(self._src)
        self._device.finish()

    def outputs(self) -> memoryview:
        self._dst.fill_(UNWRITTEN)
        self.reset()
        self._device.host_seconds([self._call])
        return memory.bytes_of(self._dst.cpu())

    def seconds_per_call(self, calls: int) -> float:
        return self._device.host_seconds([self._call] * calls) / calls


def _library(device: Device) -> str:
    library = LIBRARIES.get(device.kind)
    if library == "hccl":
        __import__("habana_frameworks.torch.distributed.hccl")
    if not (library and dist.is_available() and dist.is_backend_available(library)):
        raise Refusal(
            f"this PyTorch has no collectives on {device.kind}; use --backend torch:cpu, "
            "or install a build that has them"
        )
    return library


def _highest(value: float) -> float:
    tensor = torch.tensor([value], dtype=torch.float64)
    try:
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    except RuntimeError as error:
        raise Spoiled(f"another rank ended or stopped answering ({summary(error)})") from error
    return float(tensor)
