"""Mending what SPIRV-Cross leaves undone in HLSL."""

import re

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.signatures import Glsl
from vkcompute.toolchain.types import Scalar, scalars_of

_IN_MODEL_5 = re.compile(r"scalar_layout|texture_\w+|image_\w+_formats?|\w+_array_(indexing|nonuniform)")
_ON_DOUBLES = {Glsl.FAbs, Glsl.FMin, Glsl.FMax, Glsl.FClamp, Glsl.Fma}  # the functions that HLSL has for them

# GLSL's functions that it calls and does not define. $U and $I stand for uint and int, or for vectors of them.
_WIDE = {
    "umulExtended": """\
void umulExtended($U a, $U b, out $U high, out $U low)
{
    $U a0 = a & 0xffffu, a1 = a >> 16u, b0 = b & 0xffffu, b1 = b >> 16u;
    $U middle = a1 * b0 + ((a0 * b0) >> 16u);
    high = a1 * b1 + (middle >> 16u) + ((a0 * b1 + (middle & 0xffffu)) >> 16u);
    low = a * b;
}""",
    "imulExtended": """\
void imulExtended($I a, $I b, out $I high, out $I low)
{
    $U upper, lower;
    umulExtended($U(a), $U(b), upper, lower);
    high = $I(upper - ($U(a >> 31) & $U(b)) - ($U(b >> 31) & $U(a)));
    low = $I(lower);
}""",
    "uaddCarry": """\
$U uaddCarry($U a, $U b, out $U carry)
{
    carry = $U(a + b < a);
    return a + b;
}""",
    "usubBorrow": """\
$U usubBorrow($U a, $U b, out $U borrow)
{
    borrow = $U(a < b);
    return a - b;
}""",
}


def model_for(shader: Shader) -> str:
    """The oldest shader model that has what it needs, as SPIRV-Cross spells it."""
    if not all(map(_IN_MODEL_5.fullmatch, shader.features)):
        return "62"
    has_block_arrays = any(each.count for each in shader.buffers) or any(each.count for each in shader.uniforms)
    return "51" if has_block_arrays or any("_array_" in feature for feature in shader.features) else "50"


def rounds_doubles(module: Module) -> bool:
    """Whether a double goes through a function that HLSL would work out in float, with no error."""
    calls = (words for op, words in module.instructions if op == Op.ExtInst and words[3] not in _ON_DOUBLES)
    return any(Scalar("float", 64) in scalars_of(module.types[words[0]]) for words in calls)


def mended(text: str, counts_binding: int) -> tuple[str, bool]:
    """The text, and whether it reads the number of groups, from a block that is given this register."""
    block = r"(?m)^(cbuffer SPIRV_Cross_NumWorkgroups)\b.*"
    text, has_counts = re.subn(block, rf"\1 : register(b{counts_binding})", text)
    return _wide_arithmetic(text) + _merged_registers(text), bool(has_counts)


def _wide_arithmetic(text: str) -> str:
    used = {name for name in _WIDE if re.search(rf"\b{name}\(", text)}
    used |= {"umulExtended"} if "imulExtended" in used else set()
    forms = [(form, width) for name, form in _WIDE.items() if name in used for width in ("", "2", "3", "4")]
    return "".join(form.replace("$U", f"uint{width}").replace("$I", f"int{width}") + "\n\n" for form, width in forms)


def _merged_registers(text: str) -> str:
    """Blocks that share a binding become one buffer of bytes, since HLSL's compilers refuse two on a register."""
    first: dict[str, str] = {}
    for line, name, register in re.findall(r"(?m)^(.*ByteAddressBuffer (\w+) : register\((u\d+).*\n)", text):
        if first.setdefault(register, name) != name:
            text = re.sub(rf"(?<![\w.]){name}(?=\.)", first[register], text.replace(line, ""))
            if line.startswith("globallycoherent"):
                text = re.sub(rf"(?m)^(?=RWByteAddressBuffer {first[register]} )", "globallycoherent ", text)
    return text
