import functools
import os
import shutil
import subprocess

import pytest
from export.hosts import by_cuda, by_opencl, by_program
from support import ROOT
from toolchain.translate.tools import missing

import vkcompute as vkc


@pytest.fixture
def spirv_cross():
    shutil.which("spirv-cross") or missing("spirv-cross")


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """The folder of the C hosts, built as a user builds them."""
    folder = tmp_path_factory.mktemp("hosts")
    make = shutil.which("make") or missing("make")
    options = [f"BUILD={folder}", "CFLAGS=-std=c11 -Wall -Wextra -Werror"]
    alone = os.environ | {"MAKEFLAGS": "", "LC_ALL": "C"}
    done = subprocess.run([make, "-C", ROOT / "examples", *options], capture_output=True, text=True, env=alone)
    if ".h: No such file" in done.stderr or ": cc: " in done.stderr:
        missing(f"something that the C hosts need ({done.stderr.splitlines()[0:2]})")
    assert done.returncode == 0, done.stderr
    return folder


def pytest_generate_tests(metafunc):
    if "replay" in metafunc.fixturenames:
        translated = [found.id for found in vkc.devices() if found.api != "vulkan"]
        metafunc.parametrize("replay", ["vulkan_host", "opengl_host", *translated], indirect=True)


@pytest.fixture
def replay(request, tmp_path):
    """`replay(folder, **inputs)` gives a bundle's outputs from its files alone, through each host in turn."""
    api, _, number = request.param.partition(":")
    if api == "opengl_host":
        request.getfixturevalue("spirv_cross")
    if number:
        run = functools.partial(by_opencl if api == "opencl" else by_cuda, vkc.device(request.param))
    else:
        run = functools.partial(by_program, request.getfixturevalue("programs") / api, tmp_path)
    run.target = {"vulkan_host": "spirv", "opengl_host": "opengl"}.get(api, api)
    return run


@pytest.fixture
def on_vulkan(programs, tmp_path):
    return lambda folder, **inputs: by_program(programs / "vulkan_host", tmp_path, folder, **inputs)
