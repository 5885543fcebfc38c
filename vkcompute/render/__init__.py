"""Ray tracing: pictures of moving scenes, and the ray query alone."""

from vkcompute.render._model import Material, Model
from vkcompute.render._scene import Camera, Light, Object, Scene

__all__ = ["Camera", "Light", "Material", "Model", "Object", "Scene"]
