import os

import pretend
import torch._dynamo

# Read once, on import, and lazy unless told otherwise, as in older releases.
pretend.lazy = os.environ.get("PT_HPU_LAZY_MODE", "1") == "1"
assert os.environ["PT_HPU_PLACE_ON_CPU"] == "none"
pretend.install()
mark_step = pretend.cut_graph


@torch._dynamo.register_backend
def hpu_backend(graph, _inputs):
    assert not pretend.lazy
    print("compiled by hpu_backend")
    return graph.forward
