import os

import pretend
import torch._dynamo

# Read once, on import, and lazy unless told otherwise, as in older releases.
pretend.lazy = os.environ.get("PT_HPU_LAZY_MODE", "1") == "1"
assert os.environ["PT_HPU_PLACE_ON_CPU"] == "none"
pretend.install()
mark_step = pretend.cut_graph

real_sort, real_index_add = torch.Tensor.sort, torch.Tensor.index_add_


def refuse(name):
    """What release 1.19 does in place of running an operator on the host."""
    raise RuntimeError(f"aten::{name} is not yet supported on HPU.")


def sort(self, *axis, stable=False, **options):
    if (stable and self.dim() == 1) or not self.is_floating_point():
        refuse("sort.stable")
    return real_sort(self, *axis, stable=stable, **options)


def index_add_(self, *arguments):
    return real_index_add(self, *arguments) if pretend.lazy else refuse("index_add_")


torch.Tensor.sort, torch.Tensor.index_add_ = sort, index_add_
torch.Tensor.index_add = lambda self, *arguments: index_add_(self.clone(), *arguments)


@torch._dynamo.register_backend
def hpu_backend(graph, _inputs):
    assert not pretend.lazy
    print("compiled by hpu_backend")
    return graph.forward
