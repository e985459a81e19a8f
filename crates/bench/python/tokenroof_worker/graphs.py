"""A lap as one CUDA graph, so that no time holds a gap in which the GPU waits for the host."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from .devices import Call, Cuda, Device
from .errors import summary

TIMER = "CUDA events in a graph"
# Its classes have no types.
CUDA: Any = torch.cuda


class TimedGraph:
    """As on the cuda back end, two events inside the graph enclose the timed calls."""

    def __init__(self, lap: Sequence[Call], lead_in: int) -> None:
        # Only external events take a time stamp in a graph. They came with PyTorch 2.8.
        self._start, self._end = (CUDA.Event(enable_timing=True, external=True) for _ in range(2))
        self._timed = len(lap) - lead_in
        self._graph = CUDA.CUDAGraph()
        with CUDA.stream(CUDA.Stream()):
            _require_no_wait(lap[0])
            CUDA.synchronize()
            self._graph.capture_begin()
            try:
                for at, call in enumerate(lap):
                    if at == lead_in:
                        self._start.record()
                    call()
                self._end.record()
            finally:
                self._graph.capture_end()

    def seconds_per_call(self) -> float:
        self._graph.replay()
        CUDA.synchronize()
        milliseconds: float = self._start.elapsed_time(self._end)
        return milliseconds / 1e3 / self._timed


def record(device: Device, lap: Sequence[Call], lead_in: int) -> TimedGraph | None:
    """None with other timers, and for calls that a graph cannot hold."""
    if device.timer != Cuda.timer:
        return None
    try:
        return TimedGraph(lap, lead_in)
    except (RuntimeError, TypeError) as error:
        print(f"timed without a CUDA graph: {summary(error)}", file=sys.stderr)
        device.finish()
        return None


def _require_no_wait(call: Call) -> None:
    """Finds the usual obstacle beforehand, since a failed capture keeps its memory."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        CUDA.set_sync_debug_mode("error")
    try:
        call()
    finally:
        CUDA.set_sync_debug_mode("default")
