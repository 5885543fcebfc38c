"""Scene files. Their keys are the fields of the scene's classes, which also check the values."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vkcompute.base import files, wording
from vkcompute.base.arguments import whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError, Error
from vkcompute.formats import libconfig
from vkcompute.formats.libconfig import Setting
from vkcompute.formats.meshes import models, textures
from vkcompute.formats.meshes.geometry import ANY_ROOM, Room
from vkcompute.render._fields import Triple, albedo
from vkcompute.render._model import Material, Model, read_model
from vkcompute.render._parts import Camera, Light, Object
from vkcompute.render._shapes import SHAPES

if TYPE_CHECKING:
    from vkcompute.render.scene import Scene

VERSION, MOST_SQUARES = 1, 256

_Reader = Callable[[Setting], Any]


def read_scene_as(scene_type: type["Scene"], path: files.PathLike, aspect: float = 1, room: Room = ANY_ROOM) -> "Scene":
    """A scene file, or a model's file. `aspect` is the picture's width over its height, for a file with no camera."""
    path = files.path_of(path)
    if models.reader(path, {".cfg": None, **models.READERS}, "read a scene from") is not None:
        scene = scene_type._of_model(read_model(path, room))
        scene._widen_view(aspect)
        return scene
    top = libconfig.read(path)
    if version := top.value.get("version"):
        with _blaming(version):
            if whole_number(_plain(version), 1, 2**31, "") > VERSION:
                raise ArgumentError(f"is {version.value}, and this vkcompute reads up to {VERSION}; upgrade it")
    settings = _group(top, ["version", *scene_type.__dataclass_fields__, "materials"])
    settings.pop("version", None)
    library = _Library(room)
    if materials := settings.pop("materials", None):
        library.named = {name: library.material(each) for name, each in _group(materials).items()}
    scene = _built(
        scene_type,
        top,
        settings,
        camera=_camera,
        lights=lambda lights: [_light(each) for each in _list(lights)],
        objects=lambda objects: [library.object(each) for each in _list(objects)],
    )
    if "camera" not in settings:
        scene._widen_view(aspect)
    return scene


@contextlib.contextmanager
def _blaming(setting: Setting) -> Iterator[None]:
    """Puts the file, line and key before the message of a check that was given no name, or of a file's reader."""
    try:
        yield
    except (ArgumentError, ArgumentTypeError) as error:
        raise setting.error(str(error).removeprefix("[0]").removeprefix(": ")) from None
    except Error as error:
        if str(error).startswith(f"{setting.path}, line "):
            raise
        raise type(error)(f"{setting}: {error}") from None


def _described(setting: Setting) -> str:
    value = setting.value
    return "a group" if isinstance(value, dict) else "a list" if isinstance(value, list) else f"{value!r:.80}"


def _group(setting: Setting, known: Collection[str] | None = None, required: str = "") -> dict[str, Setting]:
    if not isinstance(setting.value, dict):
        raise setting.error(f"expected a group, {{ key = value; ... }}, got {_described(setting)}")
    for name, each in setting.value.items():
        if known is not None and name not in known:
            raise each.error(f"unknown key; {wording.choices(name, known)}")
    if required and required not in setting.value:
        raise setting.error(f"lacks the key {required!r}")
    return dict(setting.value)


def _list(setting: Setting) -> list[Setting]:
    if not isinstance(setting.value, list):
        raise setting.error(f"expected a list, ( {{ ... }}, {{ ... }} ), got {_described(setting)}")
    return setting.value


def _plain(setting: Setting) -> Any:
    if isinstance(setting.value, dict | bool):
        raise setting.error(f"expected numbers or a string, got {_described(setting)}")
    return [_plain(each) for each in setting.value] if isinstance(setting.value, list) else setting.value


def _one_of(setting: Setting, known: Collection[str], kind: str) -> str:
    if not isinstance(setting.value, str):
        raise setting.error(f"expected the name of a {kind} in double quotes, got {_described(setting)}")
    if setting.value not in known:
        raise setting.error(f"unknown {kind} {setting.value!r:.80}; {wording.choices(setting.value, known)}")
    return setting.value


def _check(kind: Any, name: str, value: Any, setting: Setting) -> None:
    with _blaming(setting):
        kind.__dataclass_fields__[name].metadata["check"](value, "")


def _built(kind: Any, whole: Setting, settings: dict[str, Setting], **readers: _Reader) -> Any:
    """An instance of a class of the scene. `readers` are for the keys whose values are not plain."""
    readers["keyframes"] = functools.partial(_keyframes, kind)
    values = {name: readers.get(name, _plain)(setting) for name, setting in settings.items()}
    try:
        return kind(**values)
    except (ArgumentError, ArgumentTypeError) as error:
        for name, value in values.items():
            _check(kind, name, value, settings[name])
        raise whole.error(str(error).removeprefix(f"{kind.__name__}: ")) from None


def _light(setting: Setting) -> Light:
    return _built(Light, setting, _group(setting, Light.__dataclass_fields__))


def _camera(setting: Setting) -> Camera:
    camera = _built(Camera, setting, _group(setting, Camera.__dataclass_fields__, required="position"))
    for key in camera.keyframes:
        try:
            camera._axes(key["time"])
        except ArgumentError as error:
            raise setting.error(f"at the time {key['time']:g}: {str(error).removeprefix('Camera: ')}") from None
    return camera


def _keyframes(kind: Any, setting: Setting) -> list[dict[str, Any]]:
    keys = []
    for key in _list(setting):
        settings = _group(key)
        values = {name: _plain(each) for name, each in settings.items()}
        for name, each in settings.items():
            _check(kind, "keyframes", [{"time": 0, name: values[name]}], dataclasses.replace(each, key=key.key))
        if "time" not in values:
            raise key.error("lacks the key 'time'")
        keys.append(values)
    return keys


def _checker(setting: Setting) -> tuple[Triple, Triple, int, int]:
    settings = _group(setting, ("checker", "squares"), required="checker")
    pair, squares = settings["checker"], settings.get("squares", dataclasses.replace(setting, value=8))
    if not isinstance(pair.value, list) or len(pair.value) != 2:
        raise pair.error("expected two colours, such as ([1, 1, 1], [0.1, 0.1, 0.1])")
    with _blaming(pair):
        first, second = (albedo(color, "") for color in _plain(pair))
    with _blaming(squares):
        counts = _plain(squares) if isinstance(squares.value, list) else [_plain(squares)] * 2
        if len(counts) != 2:
            raise ArgumentError(f"expected one count, or two, got {len(counts)}")
        across, up = (whole_number(count, 1, MOST_SQUARES, "") for count in counts)
    return first, second, across, up


def _from_file(setting: Setting, read: Callable[[Path], np.ndarray]) -> np.ndarray:
    path = setting.file()
    with _blaming(setting):
        return read(path)


class _Library:
    """What objects share: each model, shape and texture is made once."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self.named: dict[str, Material] = {}
        self.checker, self.photo = functools.cache(textures.checker), functools.cache(textures.photo)
        self.photo_alpha = functools.cache(textures.photo_alpha)
        self.flat = functools.cache(functools.partial(dataclasses.replace, normals=None, smooth=False))
        self.shape = functools.cache(Model.shape)
        self.models: dict[str, Model] = {}  # by their files' real paths

    def object(self, setting: Setting) -> Object:
        settings = _group(setting, ["shape", "smooth", *Object.__dataclass_fields__])
        if ("shape" in settings) == ("model" in settings):
            raise setting.error(
                f"expected either a model or a shape, got {'both' if 'shape' in settings else 'neither'}"
            )
        reader = self._shape if "shape" in settings else self._model
        settings["model"] = settings.pop("shape" if "shape" in settings else "model")
        smooth = settings.pop("smooth", None)
        if smooth and not isinstance(smooth.value, bool):
            raise smooth.error(f"expected true or false, got {smooth.value!r:.80}")
        made = _built(Object, setting, settings, model=reader, material=self._chosen)
        if smooth and not smooth.value:
            made.model = self.flat(made.model)
        if made.material and made.material._has_texture() and made.model.uvs is None:
            raise settings["material"].error("has a texture, and the model has no coordinates to place it")
        return made

    def material(self, setting: Setting) -> Material:
        settings = _group(setting, Material.__dataclass_fields__)
        texture, alpha_texture = settings.pop("texture", None), settings.pop("alpha_texture", None)
        material = _built(Material, setting, settings)
        material.texture = self._texture(texture) if texture else None
        material.alpha_texture = _from_file(alpha_texture, self.photo_alpha) if alpha_texture else None
        return material

    def _texture(self, setting: Setting) -> np.ndarray:
        if isinstance(setting.value, dict):
            return self.checker(*_checker(setting))
        return _from_file(setting, self.photo)

    def _chosen(self, setting: Setting) -> Material:
        is_inline = isinstance(setting.value, dict)
        return self.material(setting) if is_inline else self.named[_one_of(setting, self.named, "material")]

    def _shape(self, setting: Setting) -> Model:
        return self.shape(_one_of(setting, SHAPES, "shape"))

    def _model(self, setting: Setting) -> Model:
        if (real := os.path.realpath(path := setting.file())) not in self.models:
            with _blaming(setting):
                self.models[real] = read_model(path, self.room)
        return self.models[real]
