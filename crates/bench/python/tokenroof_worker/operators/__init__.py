"""The operators in PyTorch. Whatever depends on activations or routing is in the timed call."""

from . import attention, basic, dense, flash_attention, gemm, norms, pointwise, quantize, routing

OPERATORS = {
    name: ways
    for module in (
        attention,
        basic,
        dense,
        flash_attention,
        gemm,
        norms,
        pointwise,
        quantize,
        routing,
    )
    for name, ways in module.OPERATORS.items()
}
