"""What CUDA says of a compiled kernel."""

from typing import Any

from vkcompute.runtime.backends import cuda

_ATTRIBUTES = {"Registers": 4, "Local memory": 3, "Shared memory": 1, "Largest group": 0}  # CUfunction_attribute


@cuda._on_device
def statistics(backend: cuda.CudaBackend, program: Any) -> dict[str, int | float]:
    """Registers and local bytes are an invocation's. Local memory holds both its spills and its indexed arrays."""
    function = program.variants[True].function
    return {name: cuda.driver.funcGetAttribute(attribute, function) for name, attribute in _ATTRIBUTES.items()}
