"""Each kind of device: how to find it, and its vendor's rules for timing."""

import importlib
import importlib.metadata
import math
import os
import platform
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from .errors import Refusal

Call = Callable[[], object]


class Device(ABC):
    kind: str
    timer: str
    is_host = False
    mode = "eager"
    # None where torch.compile cannot run.
    compile_backend: str | None = "inductor"
    # Where PyTorch does not tell: Gaudi 3's on-die memory, and Apple's largest system cache.
    cache_bytes = 96 << 20
    isa: str | None = None
    # Of an NVIDIA GPU.
    uuid: str | None = None

    def __init__(self, index: int | None) -> None:
        names = self.names()
        if (index or 0) >= len(names):
            found = ", ".join(f"torch:{self.kind}:{at} ({name})" for at, name in enumerate(names))
            raise Refusal(f"there is no device {index}; choose from {found}")
        self.name = names[index or 0]
        self.place = torch.device(self.kind)
        self.versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
        self.select(index)

    @classmethod
    @abstractmethod
    def names(cls) -> list[str]:
        """At least one, or a refusal that says what is missing."""

    @abstractmethod
    def select(self, index: int | None) -> None:
        """Makes it the current device of its kind, and notes its properties."""

    @abstractmethod
    def finish(self) -> None:
        """Waits for everything that has been asked of the device."""

    @abstractmethod
    def seconds_per_call(self, lap: Sequence[Call], lead_in: int) -> float:
        """The mean time of a lap's calls, but for the first `lead_in`."""

    def identity(self) -> dict[str, object]:
        own = {"name": self.name, "isa": self.isa, "uuid": self.uuid, "versions": self.versions}
        return own | {"threads": torch.get_num_threads()}

    def launch(self, calls: Sequence[Call]) -> None:
        for call in calls:
            call()

    def host_seconds(self, calls: Sequence[Call]) -> float:
        self.finish()
        start = time.perf_counter()
        self.launch(calls)
        self.finish()
        return time.perf_counter() - start


class Cpu(Device):
    kind = "cpu"
    timer = "host clock"
    is_host = True

    @classmethod
    def names(cls) -> list[str]:
        return ["the host"]

    def select(self, index: int | None) -> None:
        self.isa = torch.backends.cpu.get_cpu_capability().lower()

    def finish(self) -> None:
        """Calls on the host return when they are done."""

    def seconds_per_call(self, lap: Sequence[Call], lead_in: int) -> float:
        self.launch(lap[:lead_in])
        return self.host_seconds(lap[lead_in:]) / (len(lap) - lead_in)


class TimedByEvents(Device):
    """The device stamps the time itself as it reaches two events in its queue."""

    @classmethod
    def api(cls) -> Any:
        return getattr(torch, cls.kind)

    def finish(self) -> None:
        self.api().synchronize()

    def seconds_per_call(self, lap: Sequence[Call], lead_in: int) -> float:
        start, end = (self.api().Event(enable_timing=True) for _ in range(2))
        self.launch(lap[:lead_in])
        start.record()
        self.launch(lap[lead_in:])
        end.record()
        self.finish()
        milliseconds: float = start.elapsed_time(end)
        return milliseconds / 1e3 / (len(lap) - lead_in)


class TimedByHost(Device):
    """The host's clock between two waits, over enough laps that starting and waiting vanish."""

    timer = "host clock, synchronised"
    SHORTEST_SECONDS = 0.02

    def seconds_per_call(self, lap: Sequence[Call], lead_in: int) -> float:
        self.launch(lap[:lead_in])
        seconds = self.host_seconds(lap[lead_in:])
        each = seconds / (len(lap) - lead_in)
        if seconds >= self.SHORTEST_SECONDS:
            return each
        calls = list(lap) * math.ceil(self.SHORTEST_SECONDS / each / len(lap))
        return self.host_seconds(calls) / len(calls)


class Cuda(TimedByEvents):
    kind = "cuda"
    timer = "CUDA events"

    @classmethod
    def names(cls) -> list[str]:
        if not (torch.version.cuda or torch.version.hip):
            raise Refusal(
                f"torch {torch.__version__} was built without CUDA; "
                "install a CUDA build from pytorch.org"
            )
        if not torch.cuda.is_available():
            raise Refusal(
                "PyTorch finds no NVIDIA driver or GPU; check that `nvidia-smi` lists one, "
                "and that CUDA_VISIBLE_DEVICES does not hide it"
            )
        return [torch.cuda.get_device_name(at) for at in range(torch.cuda.device_count())]

    def select(self, index: int | None) -> None:
        torch.cuda.set_device(index or 0)
        properties = torch.cuda.get_device_properties(index or 0)
        self.cache_bytes = getattr(properties, "L2_cache_size", 0) or self.cache_bytes
        if torch.version.hip:
            self.isa, self.versions["hip"] = properties.gcnArchName, torch.version.hip
        else:
            self.isa = f"sm_{properties.major}{properties.minor}"
            self.uuid = str(getattr(properties, "uuid", "")) or None
            self.versions["cuda"] = str(torch.version.cuda)


class Xpu(TimedByEvents):
    kind = "xpu"
    timer = "XPU events"

    @classmethod
    def names(cls) -> list[str]:
        if not torch.xpu.is_available():
            raise Refusal(
                "PyTorch finds no Intel GPU; install Intel's GPU driver and an XPU build of PyTorch"
            )
        return [torch.xpu.get_device_name(at) for at in range(torch.xpu.device_count())]

    def select(self, index: int | None) -> None:
        torch.xpu.set_device(index or 0)
        properties = torch.xpu.get_device_properties(index or 0)
        self.cache_bytes = getattr(properties, "last_level_cache_size", 0) or self.cache_bytes
        self.versions["driver"] = str(properties.driver_version)


class Hpu(TimedByHost):
    kind = "hpu"

    @staticmethod
    def api(module: str) -> Any:
        return importlib.import_module(f"habana_frameworks.torch.{module}")

    @classmethod
    def names(cls) -> list[str]:
        cls.api("core")  # Registers the device with PyTorch.
        hpu = cls.api("hpu")
        if not hpu.is_available():
            raise Refusal("habana_frameworks finds no Gaudi card; check that `hl-smi` lists one")
        # A process can open only one card, and a server's cards are alike.
        return ["Gaudi"] * int(hpu.device_count())

    def select(self, index: int | None) -> None:
        hpu = self.api("hpu")
        # With no index the driver picks a card that is free.
        if index is not None:
            # Unless it is told the cards' modules, the bridge takes a machine to have eight.
            if "HLS_MODULE_ID" not in os.environ:
                os.environ.setdefault("HABANA_VISIBLE_MODULES", _modules(hpu.device_count()))
            hpu.set_device(index)
        self.name = hpu.get_device_name()
        self._mark_step, self._synchronize = self.api("core").mark_step, hpu.synchronize
        lazy = os.environ["PT_HPU_LAZY_MODE"] not in ("0", "0x0")
        self.mode, self.compile_backend = ("lazy", None) if lazy else ("eager", "hpu_backend")
        for package in importlib.metadata.distributions(name="habana-torch-plugin"):
            self.versions["habana_frameworks"] = package.version

    def launch(self, calls: Sequence[Call]) -> None:
        if self.mode != "lazy":
            return super().launch(calls)
        for call in calls:
            # Lazy mode only records. Each call gets a graph of its own, or they would be merged,
            # and its result stays alive until then, or it would be dropped as unused.
            result = call()
            self._mark_step()
            del result

    def finish(self) -> None:
        if self.mode == "lazy":
            self._mark_step()
        self._synchronize()


def _modules(count: int) -> str:
    """The driver's own numbers, or else the first `count`."""
    files = Path("/sys/class/accel").glob("accel[0-9]*/device/module_id")
    found = sorted(int(file.read_text()) for file in files)
    return ",".join(map(str, found if len(found) == count else range(count)))


class Mps(TimedByHost):
    """Not timed by events, because in released versions of PyTorch those can hang."""

    kind = "mps"

    @classmethod
    def names(cls) -> list[str]:
        if not torch.backends.mps.is_available():
            raise Refusal("PyTorch finds no Apple GPU; it needs macOS on Apple silicon")
        chip = subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"])
        return [f"{chip.decode().strip()} GPU"]

    def select(self, index: int | None) -> None:
        self.versions["macos"] = platform.mac_ver()[0]

    def finish(self) -> None:
        torch.mps.synchronize()


KINDS: dict[str, type[Device]] = {"cpu": Cpu, "cuda": Cuda, "hpu": Hpu, "xpu": Xpu, "mps": Mps}


def open_device(request: dict[str, Any]) -> Device:
    own = torch.get_num_threads()
    torch.set_num_threads(request["threads"] or min(own, request["most_threads"] or own))
    kind = KINDS[request["kind"]]
    if request["by_host_clock"] and issubclass(kind, TimedByEvents):
        kind = type(kind.__name__, (TimedByHost, kind), {})
    return kind(request["index"])
