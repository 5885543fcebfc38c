"""Ray tracing: pictures of moving scenes, and the ray query alone."""

from vkcompute.render._intersect import Hierarchy, Hits, intersect
from vkcompute.render._model import Material, Model
from vkcompute.render._parts import Camera, Light, Object
from vkcompute.render.renderer import Layers, Pick, Renderer, render
from vkcompute.render.scene import Scene

__all__ = [
    "Camera",
    "Hierarchy",
    "Hits",
    "Layers",
    "Light",
    "Material",
    "Model",
    "Object",
    "Pick",
    "Renderer",
    "Scene",
    "intersect",
    "render",
]
