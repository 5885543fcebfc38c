"""Surfaces from volumes and from point clouds."""

from vkcompute.mesh._types import Grid, Mesh, MeshBuffers, OpenScanWarning

__all__ = ["Grid", "Mesh", "MeshBuffers", "OpenScanWarning"]
