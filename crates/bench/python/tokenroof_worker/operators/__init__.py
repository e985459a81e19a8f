"""The 14 operators in PyTorch. Whatever depends on activations or routing is in the timed call."""

from . import attention, basic, gemm, quantize

OPERATORS = basic.OPERATORS | attention.OPERATORS | quantize.OPERATORS | gemm.OPERATORS
