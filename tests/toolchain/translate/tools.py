"""Building the corpus in its several forms, and compiling CUDA C where there is no GPU."""

import ctypes
import ctypes.util
import functools
import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import vkcompute as vkc
from vkcompute.runtime.backends.cuda.compiler import NVRTC_OPTIONS
from vkcompute.toolchain.glslang import find_glslang

CORPUS = Path(__file__).parent / "corpus"
NAMES = sorted(path.stem for path in CORPUS.glob("*.comp"))


def missing(what):
    """CI installs every tool, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(f"{what} is not installed")


def _output_of(program, *arguments, data):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.spv")
        done = subprocess.run([program, *arguments, "-o", output], input=data, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return output.read_bytes()


def optimized(shader, passes=("-O",)):
    program = shutil.which("spirv-opt") or missing("spirv-opt")
    return vkc.Shader(_output_of(program, *passes, "--scalar-block-layout", "-", data=shader.spirv), shader.name)


def assembled(text, version="1.3"):
    program = shutil.which("spirv-as") or missing("spirv-as")
    return _output_of(program, "--target-env", f"spv{version}", "-", data=text.encode())


def compiled(text, *options, stage="comp"):
    """SPIR-V from glslang, with other options than ours."""
    return _output_of(find_glslang(), "--stdin", "-S", stage, "-V", *options, data=text.encode())


def validation_errors(spirv, *options):
    program = shutil.which("spirv-val") or missing("spirv-val")
    done = subprocess.run([program, "--target-env", "vulkan1.2", *options, "-"], input=spirv, capture_output=True)
    return (done.stdout + done.stderr).decode()


@functools.cache
def corpus(name, optimize=False):
    return optimized(corpus(name)) if optimize else vkc.Shader.load(CORPUS / f"{name}.comp")


@functools.cache
def _nvrtc():
    wheels = importlib.util.find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else []
    found = [path for folder in folders for path in sorted(Path(folder).glob("*/lib/libnvrtc.so*"))]
    if not found:
        return ctypes.CDLL(ctypes.util.find_library("nvrtc") or missing("NVRTC"))
    for builtins in found[0].parent.glob("libnvrtc-builtins.so*"):  # NVRTC opens it by name alone
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(found[0]))


def ptx_of(source, capability=75):
    """CUDA C compiled as the CUDA backend compiles it, but only as far as PTX."""
    nvrtc, program = _nvrtc(), ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"shader.cu", 0, None, None) == 0

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    options = [option.encode() for option in (*NVRTC_OPTIONS, f"-arch=compute_{capability}")]
    try:
        status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
        assert status == 0, fetch("ProgramLog")
        return fetch("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
