"""Files of scenes and models. docs/scene-files.md lists the forms."""

from vkcompute import _files
from vkcompute.render._formats import scene
from vkcompute.render._model import Model
from vkcompute.render._scene import Scene


def read_scene(path: _files.PathLike) -> Scene:
    return scene.read(_files.path_of(path), Model.load)
