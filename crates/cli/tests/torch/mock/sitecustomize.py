"""With PRETEND_CUDA set, PyTorch has one GPU."""

import os
from types import SimpleNamespace

if os.environ.get("PRETEND_CUDA"):
    import pretend
    import torch

    pretend.install()
    torch.version.cuda = "13.0"
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        get_device_name=lambda _: "Pretend GPU",
        get_device_properties=lambda _: SimpleNamespace(
            major=9, minor=0, L2_cache_size=1 << 20, uuid="1-2"
        ),
        set_device=lambda _: None,
        synchronize=pretend.synchronize,
        Event=pretend.Event,
        CUDAGraph=pretend.Graph,
        Stream=object,
        stream=pretend.stream,
        set_sync_debug_mode=pretend.set_sync_debug_mode,
    )
