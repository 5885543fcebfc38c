"""The steps of docs/architecture.md add an operation with two forms, as they are written there."""

import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest
from support import ROOT

import vkcompute as vkc


@pytest.fixture
def checkout(tmp_path):
    for folder in ("vkcompute", "shaders"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "build_shaders.py", tmp_path)
    blocks = re.findall(
        r"```(?:glsl|python)\n(.*?) *```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL
    )
    shader, module, case = map(textwrap.dedent, blocks)
    (tmp_path / "shaders/primitives/count_above.comp").write_text(shader)
    (tmp_path / "vkcompute/primitives/_count.py").write_text(module)
    for file, addition in [
        ("cases.py", case),
        ("__init__.py", "from vkcompute.primitives._count import count_above\n"),
    ]:
        with (tmp_path / "vkcompute/primitives" / file).open("a") as source:
            source.write(addition)
    return tmp_path


def build_and_check(checkout):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), *sys.path])}
    subprocess.run([sys.executable, "build_shaders.py"], cwd=checkout, env=environment, check=True)
    command = [sys.executable, "-m", "vkcompute", "check", "--only", "primitives/count-above"]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def test_the_example_passes_and_a_fault_in_its_second_form_is_found(checkout):
    done = build_and_check(checkout)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(device.id in done.stdout for device in vkc.devices())
    built = vkc.Shader.load(checkout / "vkcompute/spirv/primitives/count_above.spv")
    assert built.group_size == (built.constants[0].default, 1, 1)  # as the tests of exporting ask of every shader

    shader = checkout / "shaders/primitives/count_above.comp"
    shader.write_text(
        shader.read_text().replace("#endif\n    if (found", "#else\n    found *= 2;\n#endif\n    if (found")
    )
    done = build_and_check(checkout)
    assert done.returncode == 1 and "count_above (portable)" in " ".join(done.stdout.split())
