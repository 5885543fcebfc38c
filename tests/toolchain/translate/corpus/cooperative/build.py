"""Builds the modules beside this file, kept because glslang 12 knows no cooperative matrices or narrow floats.

Run it with glslang 16 or later, and SPIRV-Tools as new, on the PATH.
"""

import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
HALF, SATURATING = "float16_t", "SATURATION=gl_MatrixOperandsSaturatingAccumulation"
# The types of a, b and c, those of the arrays that hold the factors and the sums, and any further defines.
PRODUCTS = {
    "half": (HALF, HALF, "float", HALF, "float"),
    "half_staged": (HALF, HALF, HALF, "f16vec2", HALF, "STAGED"),
    "half_in_words": (HALF, HALF, HALF, "uvec2", "double"),
    "bytes": ("int8_t", "int8_t", "int", "int8_t", "int"),
    "bytes_mixed": ("uint8_t", "int8_t", "int", "uint", "uvec4", SATURATING, "STAGED"),
    "bytes_unsigned": ("uint8_t", "uint8_t", "uint", "uint16_t", "uint8_t", SATURATING),
    "bytes_narrow": ("int8_t", "uint8_t", "int8_t", "float", "uint"),
    "double": (HALF, "float", "float", "uvec4", HALF),  # whose floats are then made doubles
    "whole_group": ("float", "float", HALF, "float", "uint", "SCOPE=gl_ScopeWorkgroup"),
    "bfloat": ("bfloat16_t", "bfloat16_t", "float", "bfloat16_t", "float", "NARROW"),
    "bfloat_sums": ("bfloat16_t", "bfloat16_t", "bfloat16_t", "uint", "uint8_t", "NARROW"),
    "float8": ("floate4m3_t", "floate5m2_t", HALF, "uint", HALF, "NARROW"),
}
WARPS = {
    "warps": ["GROUP=64"],
    "one_warp_staged": ["GROUP=32", "STAGED"],
    "warps_staged": ["GROUP=64", "STAGED"],
    "warps_stated": ["GROUP=64", "STATED"],
    "warps_specialized": ["GROUP=64,local_size_x_id=0"],
    "warps_voting": ["GROUP=64", "AFTER=if(subgroupElect())c[0]=0"],
    "warps_leaking": ["GROUP=64", "AFTER=c[0]=twice(sum[0])"],
}


def build(source, name, defines=(), target="vulkan1.1"):
    options = ["--quiet", "--target-env", target, *(f"-D{define}" for define in defines)]
    subprocess.run(["glslang", *options, f"{source}.comp", "-o", f"{name}.spv"], cwd=HERE, check=True)


def edit(name, *replacements):
    """Change a module's text, for what SPIR-V has and GLSL lacks."""
    text = subprocess.run(["spirv-dis", f"{name}.spv"], cwd=HERE, check=True, capture_output=True, text=True).stdout
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text, count=1, flags=re.DOTALL)
        assert count, pattern
    command = ["spirv-as", "--target-env", "vulkan1.1", "-", "-o", f"{name}.spv"]
    subprocess.run(command, cwd=HERE, check=True, input=text, text=True)


if __name__ == "__main__":
    for name, words in PRODUCTS.items():
        types = zip(("A", "B", "C", "FACTORS_IN", "SUMS_IN"), words, strict=False)
        build("product", name, [*(f"{macro}={type_}" for macro, type_ in types), *words[5:]])
    edit("double", ("OpTypeFloat 32", "OpTypeFloat 64"), ("OpCapability Shader", r"\g<0>\nOpCapability Float64"))
    build("places", "places")
    build("narrow", "narrow_bfloat", ["T=bfloat16_t", "PAIR=bf16vec2", "HAS_DOT"])
    build("narrow", "narrow_e4m3", ["T=floate4m3_t", "PAIR=fe4m3vec2"])
    build("narrow", "narrow_e5m2", ["T=floate5m2_t", "PAIR=fe5m2vec2"])
    for source in "tensors", "functions":
        build(source, source, target="vulkan1.3")
        build(source, f"{source}_of_group", ["SCOPE=gl_ScopeWorkgroup"], target="vulkan1.3")
    for name, defines in WARPS.items():
        build("warps", name, defines)
    build("elements", "elements")
    as_length = r"\1 %LENGTH = OpSpecConstantOp %uint CooperativeMatrixLengthKHR \2"
    edit(
        "elements",
        (r"OpDecorate %LENGTH SpecId 9", ""),
        (r"((%\w+) = OpTypeCooperativeMatrixKHR.*)%LENGTH = OpSpecConstant %uint 1", as_length),
    )
    subprocess.run(["spirv-opt", "-O", "elements.spv", "-o", "elements_optimized.spv"], cwd=HERE, check=True)
