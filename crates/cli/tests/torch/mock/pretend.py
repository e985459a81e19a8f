"""An accelerator that keeps its tensors on the host, runs work late, and has a clock of its own."""

import contextlib
import time

import torch

WAIT_SECONDS, WORK_SECONDS = 100e-6, 10e-6
# No tensor of this shape fits.
TOO_LARGE = (3, 333)

now = 0.0
lazy = False
recorded, launched = [], []
capture = None
sync_debug_mode = "default"


def submit(work):
    (capture if capture is not None else recorded if lazy else launched).append(work)


def read_back():
    """What `.item()` does on a GPU."""
    assert capture is None, "a wait spoiled a capture"
    if sync_debug_mode == "error":
        raise RuntimeError("called a synchronizing CUDA operation")
    synchronize()


def set_sync_debug_mode(mode):
    global sync_debug_mode
    sync_debug_mode = mode


def stream(_):
    return contextlib.nullcontext()


class Graph:
    def capture_begin(self):
        global capture
        capture = self.nodes = []

    def capture_end(self):
        global capture
        capture = None

    def replay(self):
        launched.extend(self.nodes)


def cut_graph():
    assert lazy, "mark_step is for lazy mode"
    assert len(recorded) <= 1, "several calls were merged into one graph"
    launched.extend(recorded)
    recorded.clear()


def synchronize():
    global now
    while launched:
        launched.pop(0)()
    now += WAIT_SECONDS


def timed(work):
    def run():
        global now
        now += WORK_SECONDS
        work()

    return run


class Event:
    def __init__(self, enable_timing, external=False):
        assert enable_timing
        self.external = external

    def record(self):
        assert self.external or capture is None, "this event would take no time stamp"
        submit(lambda: setattr(self, "stamp", now))
        submit(tick)

    def elapsed_time(self, end):
        return (end.stamp - self.stamp) * 1e3


def tick():
    global now
    now += 1e-9


def on_host(value):
    return torch.device("cpu") if isinstance(value, torch.device) else value


def install():
    real_empty, real_to = torch.empty, torch.Tensor.to

    def empty(*shape, device=None, **options):
        if device is not None and shape == (TOO_LARGE,):
            raise torch.OutOfMemoryError("The device is out of memory.")
        if device is not None and isinstance(shape[0], tuple) and sum(shape[0]) > 1 << 24:
            shape = (1024,)  # A buffer for bandwidth, whose size means nothing here.
        return real_empty(*shape, device=on_host(device), **options)

    torch.empty = empty
    torch.Tensor.to = lambda self, *to, **options: real_to(self, *map(on_host, to), **options)
    time.perf_counter = lambda: now
