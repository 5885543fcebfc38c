"""Embree, through embreex. It runs on one core of the host, whatever device it stands beside."""

import importlib.metadata
from collections.abc import Iterator
from typing import Any

import numpy as np
from embreex import mesh_construction, rtcore_scene

from vkcompute.bench.peers import Entry
from vkcompute.operations.case import Problem
from vkcompute.render.cases import Building, Primary

VERSIONS = {"embreex": importlib.metadata.version("embreex")}


def entries(problem: Problem) -> Iterator[Entry]:
    if not isinstance(problem, Primary):
        return
    model, rays = problem.scene.objects[0].model, problem.all_rays
    vertices, faces, directions = model.vertices.copy(), model.faces.copy(), rays.reshape(-1, 3)
    origins = np.tile(problem.eye, (len(directions), 1))

    def build() -> Any:
        mesh_construction.TriangleMesh(scene := rtcore_scene.EmbreeScene(), vertices, faces)
        scene.run(origins[:1], directions[:1])  # the first query builds the tree
        return scene

    def answers(scene: Any) -> tuple[np.ndarray, np.ndarray]:
        found = scene.run(origins, directions, output=1)
        distances = np.where(found["primID"] < 0, np.inf, found["tfar"])
        return distances.reshape(rays.shape[:2]), found["primID"].reshape(rays.shape[:2])

    if isinstance(problem, Building):
        yield Entry("Embree on the host", build, answers)
    else:
        built = build()
        yield Entry("Embree on the host", lambda: built.run(origins, directions), lambda _: answers(built))
