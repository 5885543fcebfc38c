"""What holds the package together: the direction of imports, and the commands' help."""

import ast

import pytest
import typer.main
from support import ROOT

from vkcompute import cli

LAYERS = [  # each imports only from those before it; what is not named is plumbing, which knows only itself
    ["base"],
    ["toolchain", "formats"],
    ["runtime"],
    ["scaling"],
    ["operations", "_pytest_plugin", "cluster"],
    ["primitives"],
    ["image", "mesh", "geo"],
    ["render"],
    ["check", "export"],
    ["bench"],
    ["cli"],
]
BINDINGS = {
    "vulkan": "runtime/backends/vulkan/",
    "cupy": "runtime/backends/cuda/",
    "pyopencl": "runtime/backends/opencl/",
}


def imports():
    for path in (ROOT / "vkcompute").rglob("*.py"):
        name = path.relative_to(ROOT / "vkcompute").as_posix()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and name != "__init__.py" and path.stem != "__main__":
                for alias in node.names:
                    yield (
                        name,
                        [*filter(None, (getattr(node, "module", None) or "").split(".")), *alias.name.split(".")],
                    )


def test_imports_point_down():
    level = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    pairs = {(name.split("/")[0].removesuffix(".py"), parts[1]) for name, parts in imports() if parts[0] == "vkcompute"}
    assert ("cli", "bench") in pairs
    assert not {(a, b) for a, b in pairs if a != b and b in level and level[b] >= level.get(a, -1)}


def test_only_a_backend_or_a_peer_imports_an_apis_binding():
    users = {(name, parts[0]) for name, parts in imports() if parts[0] in BINDINGS}
    assert users
    assert not {name for name, binding in users if not name.startswith((BINDINGS[binding], "bench/peers/"))}


@pytest.mark.parametrize("name", typer.main.get_command(cli._app()).commands)
def test_each_help_has_an_example(command, name):
    status, output, _ = command(name, "--help")
    assert status == 0 and f"vkcompute {name}" in output.partition("Example")[2]
