"""torch.compile, held to its word: one graph, vector code, and no quiet return to eager."""

import ctypes
import functools
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from .devices import Device
from .environment import SCRATCH
from .errors import Refusal

SKIP = "or leave compilation out with --provider eager"


def compile_for(device: Device, function: Callable[..., object]) -> Callable[..., object]:
    if device.compile_backend is None:
        raise Refusal("torch.compile does not run in lazy mode; set PT_HPU_LAZY_MODE=0")
    _set_up()
    if device.is_host and (obstacle := _obstacle_to_vector_code()):
        raise Refusal(obstacle)

    def only_compiled(*arguments: object) -> object:
        if not torch.compiler.is_compiling():
            raise Refusal(
                "torch.compile ran the code eagerly; "
                f"unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE, {SKIP}"
            )
        return function(*arguments)

    return torch.compile(
        only_compiled, backend=device.compile_backend, fullgraph=True, dynamic=False
    )


def graphs_compiled() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0


def forget() -> None:
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def expose_sleef() -> None:
    """Where SLEEF is a library of its own, as in conda, Inductor does not link its code to it.

    Its test of vector code then fails to load, in a child process, and it writes scalar code.
    """
    maps = Path("/proc/self/maps")
    if maps.exists() and (found := re.search(rb"/.*/libsleef\.so[.\d]*", maps.read_bytes())):
        path = Path(os.fsdecode(found[0]))
        ctypes.CDLL(str(path), mode=ctypes.RTLD_GLOBAL)
        # LD_PRELOAD cannot hold a path with a space, which an environment's may have.
        link = Path(SCRATCH, path.name)
        link.symlink_to(path)
        os.environ["LD_PRELOAD"] = f"{link} {os.environ.get('LD_PRELOAD', '')}".strip()


@functools.cache
def _set_up() -> None:
    config = importlib.import_module("torch._dynamo").config
    config.suppress_errors = False
    # All of a case's graphs count as versions of `only_compiled`.
    config.cache_size_limit = 64
    # These two fix where the cache is. Temporary files made after them go with the worker.
    importlib.import_module("torch._inductor.codecache").cache_dir()
    tempfile.tempdir = SCRATCH


@functools.cache
def _obstacle_to_vector_code() -> str | None:
    try:
        inductor = importlib.import_module("torch._inductor.cpu_vec_isa")
        if inductor.pick_vec_isa():
            return None
    except RuntimeError as error:
        if type(error).__name__ != "InvalidCxxCompiler":
            raise
        return f"torch.compile finds no C++ compiler; install g++ or name one in CXX, {SKIP}"
    return (
        "torch.compile would write scalar code, many times slower than it should be; "
        f"unset ATEN_CPU_CAPABILITY, check that CXX names a recent compiler, {SKIP}"
    )
