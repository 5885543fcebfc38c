"""Telling a tool that is too old for a module from one that has found a fault in it.

vkcompute has read and validated a module before any tool sees it. So a tool that cannot name one of the module's
numbers is behind the specification, and its step counts as not run.
"""

import re
from collections.abc import Collection

from vkcompute.check._portability._report import REWRITTEN, listed

# In the words of SPIRV-Tools' parser, which the layer holds a copy of, and then in the layer's own.
_UNKNOWN_TO_LAYER = re.compile(
    r"Invalid [\w -]+ operand: \d+( has invalid mask component \d+)?"
    r"|Invalid opcode: \d+"
    r"|Invalid extended instruction (number: \d+|import '[^']*')"
    r"|Invalid SPIR-V binary version \d+\.\d+"
    r"|Found unrecognized extension \w+"
    r"|Capability \(Unhandled \w+\) was declared"
    r"|Extension \(\w+\) was declared that is not supported by Vulkan"
    r"|unknown VkStructureType \(\d+\)"
)
# In the words of Mesa's reader of SPIR-V, and of its compiler for AMD.
_UNKNOWN_TO_COMPILER = re.compile(
    r"(Unhandled (opcode|decoration|capability|execution mode|variable storage class)"
    r"|Unsupported (extension|builtin|SPIR-V capability)"
    r"|Unimplemented (intrinsic|NIR) instr"
    r"|Unknown NIR (ALU )?instr).{0,80}",
    re.IGNORECASE,
)


def unknown_to_layer(message: str) -> str | None:
    """Why the validation layer could not judge a module, if that is all that a message of the layer says."""
    found = _UNKNOWN_TO_LAYER.search(" ".join(message.split()))
    return f"this validation layer is too old for the module ({found[0]}); install a newer one" if found else None


def unknown_to_compiler(cause: str, lacks: Collection[str]) -> str | None:
    """Why a compiler's refusal, crash or hang says nothing of the shader, if that is so.

    `lacks` has the shader's features that the compiler does not offer. What it failed on was then not the shader as
    written, but vkcompute's emulation of those.
    """
    if lacks:
        return f"{cause}, {REWRITTEN} {listed(sorted(lacks))}"
    found = _UNKNOWN_TO_COMPILER.search(cause)
    return f"this compiler is too old for the module ({found[0]}); install a newer driver" if found else None
