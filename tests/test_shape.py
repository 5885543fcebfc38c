"""What holds the package together: the direction of imports, privacy between packages, and the commands' help."""

import ast
import functools
import graphlib
from collections import defaultdict

import pytest
import typer.main
from support import ROOT, python

import vkcompute as vkc
from vkcompute import cli

LAYERS = [  # each imports only from those before it
    ["errors", "_version"],
    ["base"],
    ["toolchain", "formats"],
    ["runtime", "simulator"],
    ["scaling"],
    ["operations", "cluster", "_pytest_plugin"],
    ["primitives"],
    ["arrays"],
    ["image", "mesh", "geo"],
    ["render"],
    ["check", "export"],
    ["bench"],
    ["cli"],
]
# The one exception: an array's operators are kernels, which are written with the runtime that defines arrays.
UPWARD_IMPORT = ("runtime.array_methods", "arrays.methods")
ALGORITHMS = ("arrays", "primitives", "image", "mesh", "geo", "render")
BINDINGS = {"vulkan": "vulkan", "cupy": "cuda", "pyopencl": "opencl"}  # each with the backend that may import it
OF_OTHER_LIBRARIES = {"_asdict", "_replace", "_fields", "_make", "_exit", "_getframe", "_determine_datatype", "_meta"}


@functools.cache
def modules():
    """The syntax tree of each, by its dotted name below vkcompute. The entry points are left out."""
    paths = [path.relative_to(ROOT / "vkcompute").with_suffix("") for path in (ROOT / "vkcompute").rglob("*.py")]
    return {
        ".".join(path.parts).removesuffix(".__init__"): ast.parse((ROOT / f"vkcompute/{path}.py").read_text("utf-8"))
        for path in paths
        if path.parts != ("__init__",) and path.name != "__main__"
    }


def package_of(name):
    return name.partition(".")[0]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imported(node, at_run_time=False):
    """The dotted name of all that is imported, within functions too."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from (".".join(filter(None, (getattr(node, "module", ""), alias.name))) for alias in node.names)
    elif not (at_run_time and isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, at_run_time)


def own_imports(at_run_time=False):
    for name, tree in modules().items():
        for target in imported(tree, at_run_time):
            if target.startswith("vkcompute."):
                yield name, target.removeprefix("vkcompute.")


def members_read():
    """Each module with each attribute that it takes of anything but `self` and `cls`."""
    for name, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in ("self", "cls"):
                yield name, node.attr


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield getattr(node, "id", None) or node.attr


def test_imports_point_down():
    level = {package: number for number, layer in enumerate(LAYERS) for package in layer}
    pairs = {(package_of(name), package_of(target)) for name, target in set(own_imports()) - {UPWARD_IMPORT}}
    assert ("cli", "bench") in pairs and set(level) == set(map(package_of, modules()))
    assert not {(a, b) for a, b in pairs if a != b and level[b] >= level[a]}


def test_the_one_upward_import_waits_for_its_first_use():
    assert list(own_imports()).count(UPWARD_IMPORT) == 1
    python("import sys, vkcompute.runtime; assert 'vkcompute.arrays' not in sys.modules")


def test_no_other_imports_go_round_in_a_circle():
    needs = defaultdict(set)
    for name, target in set(own_imports(at_run_time=True)) - {UPWARD_IMPORT}:
        needs[name].add(target if target in modules() else target.rpartition(".")[0])
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 300  # it raises for a circle


def test_no_package_imports_what_is_private_to_another():
    foreign = {(name, target) for name, target in own_imports() if package_of(name) != package_of(target)}
    assert foreign
    assert not {(name, target) for name, target in foreign if any(map(is_private, target.split(".")[1:]))}


def test_no_package_reads_the_private_members_of_another():
    defined = defaultdict(set)
    for name, tree in modules().items():
        defined[package_of(name)].update(names_defined(tree))
    read = {(name, member) for name, member in members_read() if is_private(member)}
    assert not {(name, member) for name, member in read if member not in defined[package_of(name)] | OF_OTHER_LIBRARIES}
    # Another package may have a member of the same name, which would excuse it above. base/ knows none of these types.
    for kind in (vkc.Array, vkc.Device, vkc.Kernel, vkc.Sequence, vkc.Shader):
        home = kind.__module__.removeprefix("vkcompute.")
        members = set(names_defined(modules()[home]))
        outsiders = {(name, member) for name, member in read if package_of(name) not in (package_of(home), "base")}
        assert not {(name, member) for name, member in outsiders if member in members}


def test_no_algorithm_asks_what_kind_of_device_it_is_on():
    """That is for an operation's forms. The viewer only paces its frames by it."""
    asking = {name for name, member in members_read() if member in ("is_gpu", "api", "features", "subgroup_size")}
    asking |= {name for name, target in own_imports() if target.endswith((".traits_of", ".info_of"))}
    assert "operations.forms" in asking
    assert not {name for name in asking if package_of(name) in ALGORITHMS and "viewer" not in name}


def test_only_a_backend_or_a_peer_imports_an_apis_binding():
    users = {(name, package_of(target)) for name, tree in modules().items() for target in imported(tree)}
    users = {(name, f"runtime.backends.{BINDINGS[binding]}") for name, binding in users if binding in BINDINGS}
    assert users
    assert not {name for name, backend in users if not name.startswith((backend, "bench.peers"))}


@pytest.mark.parametrize("name", typer.main.get_command(cli._app()).commands)
def test_each_help_has_an_example(command, name):
    status, output, _ = command(name, "--help")
    assert status == 0 and f"vkcompute {name}" in output.partition("Example")[2]
