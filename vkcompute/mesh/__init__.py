"""Surfaces from volumes and from point clouds."""

from vkcompute.formats.meshes.cloud import Cloud
from vkcompute.formats.volumes.volume import Volume
from vkcompute.mesh._fields import distance_field, normalize, voxelize
from vkcompute.mesh._geometry import transform, vertex_normals
from vkcompute.mesh._marching import marching_cubes
from vkcompute.mesh._types import Grid, LeftOutWarning, Mesh, MeshBuffers, OpenScanWarning
from vkcompute.mesh.io import read_points, read_volume, write_mesh
from vkcompute.mesh.reconstruction import reconstruct

__all__ = [
    "Cloud",
    "Grid",
    "LeftOutWarning",
    "Mesh",
    "MeshBuffers",
    "OpenScanWarning",
    "Volume",
    "distance_field",
    "marching_cubes",
    "normalize",
    "read_points",
    "read_volume",
    "reconstruct",
    "transform",
    "vertex_normals",
    "voxelize",
    "write_mesh",
]
