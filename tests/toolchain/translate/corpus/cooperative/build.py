"""Builds the modules beside this file, which are kept because glslang 12 cannot compile cooperative matrices.

Run it with glslang 13 or later, and SPIRV-Tools as new, on the PATH.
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


def build(source, name, defines=()):
    options = ["--quiet", "--target-env", "vulkan1.1", *(f"-D{define}" for define in defines)]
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
