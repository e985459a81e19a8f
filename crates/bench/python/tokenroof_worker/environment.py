"""Sets the process up before PyTorch is imported, and keeps it quiet between requests."""

import ctypes
import importlib.util
import os
import platform
import sys
import tempfile
import threading
import time
from pathlib import Path

from .errors import Refusal, summary

# tokenroof deletes this folder however the worker ends.
SCRATCH = str(Path(__file__).parent.parent)
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

DEFAULTS = {
    # Huge pages, which our own kernels' tensors have too.
    "THP_MEM_ALLOC_ENABLE": "1",
    # Gaudi's own default changed between releases.
    "PT_HPU_LAZY_MODE": "0",
    # Else Gaudi may run an operator on the host, or eagerly inside a compiled graph.
    "PT_HPU_PLACE_ON_CPU": "none",
    "PT_HPU_USE_EAGER_FALLBACK": "0",
}


def prepare(threads: int | None) -> None:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    # By default OpenMP's threads spin across the gaps within a call and then sleep, as we need.
    # The last two would time the host in place of the device.
    for name in (
        "OMP_WAIT_POLICY",
        "GOMP_SPINCOUNT",
        "KMP_LIBRARY",
        "PYTORCH_ENABLE_MPS_FALLBACK",
        "PYTORCH_ENABLE_XPU_FALLBACK",
    ):
        os.environ.pop(name, None)
    # Python remembers the usual folder, where torch.compile keeps its cache.
    tempfile.gettempdir()
    os.environ.update(
        TMPDIR=SCRATCH,
        # Milliseconds. LLVM's and Intel's OpenMP would spin for 200.
        KMP_BLOCKTIME="5",
        # A pool of compilers would start up in the background, during samples.
        TORCHINDUCTOR_COMPILE_THREADS="1",
    )
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        # An inherited one would hold back PyTorch alone, and not its rivals or the limits.
        os.environ.pop(variable, None)
        if threads:
            os.environ[variable] = str(threads)
    if GLIBC:
        # Reuse freed temporaries, like the allocators that PyTorch's tuning guide recommends.
        # glibc's own thresholds move with use, so a time would depend on the cases before it.
        GLIBC.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        GLIBC.mallopt(M_TRIM_THRESHOLD, 256 << 20)


def return_freed_memory() -> None:
    if GLIBC:
        GLIBC.malloc_trim(0)


def require_packages(kind: str) -> None:
    other = "or name another Python with --python"
    if kind == "hpu" and not importlib.util.find_spec("habana_frameworks"):
        raise Refusal(
            f"{sys.executable} has no habana_frameworks; "
            f"install Intel's Gaudi software with its PyTorch packages, {other}"
        )
    if not importlib.util.find_spec("torch"):
        raise Refusal(f"{sys.executable} has no torch; run `pip install torch` there, {other}")
    try:
        version = importlib.import_module("torch").__version__
    except Exception as error:
        raise Refusal(
            f"{sys.executable} cannot import torch ({summary(error)}); reinstall it, {other}"
        ) from error
    if version < "2.4":  # PyTorch's version strings compare as versions.
        raise Refusal(f"{sys.executable} has torch {version}; install 2.4 or later, {other}")


def wait_until_idle(patience: float) -> bool:
    """Waits for the other threads to stop spinning, and says whether they did in time."""
    deadline = time.monotonic() + patience
    # Twice in a row, since a busy Python thread is asleep just after it has handed over the GIL.
    while _others_are_running() or _others_are_running():
        if time.monotonic() > deadline:
            return False
    return True


def _others_are_running() -> bool:
    if sys.platform != "linux":
        window, used = 0.02, time.process_time()
        time.sleep(window)
        return time.process_time() - used > window / 4
    time.sleep(0.0005)
    # Linux adds up other threads' CPU time only at each tick, but their state is current.
    own = str(threading.get_native_id())
    return any(_is_running(task) for task in os.listdir("/proc/self/task") if task != own)


def _is_running(task: str) -> bool:
    try:
        with open(f"/proc/self/task/{task}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2].startswith(b"R")
    except OSError:
        return False
