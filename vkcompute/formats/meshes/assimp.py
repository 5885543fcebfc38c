"""A program: reads the file that it is given with Assimp, and pickles its meshes, their places and the materials.

Assimp can crash on a damaged file, so it gets a process of its own, which imports nothing of vkcompute.
"""

import importlib
import pickle
import sys
from pathlib import Path
from typing import Any


def _mesh(mesh: Any) -> dict[str, Any]:
    arrays = {name: getattr(mesh, name) for name in ("vertices", "indices", "normals")}
    arrays |= {name: (getattr(mesh, name) or [None])[0] for name in ("texcoords", "colors")}
    return {name: bytes(array) for name, array in arrays.items() if array} | {"material": mesh.material_index}


def _node(node: Any) -> tuple[Any, ...]:
    return node.transformation, node.mesh_indices, [_node(child) for child in node.children]


def main(source: str, target: str) -> None:
    assimp = importlib.import_module("assimp_py")
    try:
        scene = assimp.import_file(source, assimp.Process_Triangulate | assimp.Process_JoinIdenticalVertices)
    except Exception as error:
        sys.exit(str(error).rpartition("': ")[2])
    Path(target).write_bytes(pickle.dumps(([*map(_mesh, scene.meshes)], _node(scene.root_node), scene.materials)))


if __name__ == "__main__":
    main(*sys.argv[1:])
