"""The material libraries of OBJ files. trimesh takes a map's options, such as `-s 2 2`, for part of its name."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.meshes.textures import Companions, Material, material

MOST_BYTES = 64 << 20

Definition = dict[str, Any]  # by keyword in lower case, and the library's "folder"

_COLORS, _NUMBERS = ("kd", "ks", "ke", "tf"), ("ns", "ni", "d", "tr", "illum", "pm", "pr")
_OPTION = re.compile(r"-(?:([ost]|mm)((?:\s+[-+]?[.0-9][-+.0-9eE]*){1,3})|([a-z]+)\s+(\S+))\s+")


def statement(line: str) -> tuple[str, str]:
    """A keyword and what follows it. A # starts a comment, but for one within a name, as in "Material #25"."""
    keyword, rest, *_ = *line.split(maxsplit=1), "", ""
    return keyword.lower(), re.sub(r"\s#(?![0-9]).*", "", rest).strip().strip('"')


def read(path: Path) -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    current: Definition = {}
    for number, line in enumerate(files.read_text(path, MOST_BYTES, "surrogateescape").splitlines(), 1):
        keyword, rest = statement(line)
        words = rest.partition("#")[0].removeprefix("-halo").removeprefix("xyz").split()
        try:
            if keyword == "newmtl":
                current = found[rest] = {"folder": path.parent}
            elif keyword in _COLORS and words[:1] != ["spectral"]:
                current[keyword] = np.broadcast_to(np.asarray_chkfinite(words[:3], float), 3)
            elif keyword in _NUMBERS:
                current[keyword] = np.asarray_chkfinite(words[:1], float).item()
            elif keyword.startswith("map_") and rest:
                current[keyword], current[f"{keyword} options"] = _map(rest)
                if keyword == "map_d":  # a material's maps share one set of coordinates, which map_Kd places
                    current.setdefault("map_kd", (None, *current[keyword][1:]))
        except ValueError:
            expected = "three numbers" if keyword in _COLORS else "numbers"
            raise FormatError(
                f"{path}, line {number}: expected {expected} with a decimal point, got {line.strip()!r:.80}"
            ) from None
    return found


def _map(text: str) -> tuple[tuple[str, np.ndarray, np.ndarray], dict[str, str]]:
    """The file's name with the scale and offset of its coordinates, and the options that have one word."""
    vectors, words = {"s": np.ones(2), "o": np.zeros(2)}, {}
    while option := _OPTION.match(text):
        if option[1] in vectors:
            numbers = np.asarray_chkfinite(option[2].split()[:2], float)
            vectors[option[1]][: len(numbers)] = numbers
        elif option[3]:
            words[option[3]] = option[4].lower()
        text = text[option.end() :]
    return (text.strip('"'), vectors["s"], vectors["o"]), words


def _alpha_texture(given: Definition, companions: Companions, texture: np.ndarray | None) -> np.ndarray | None:
    if "map_d" not in given:
        return None
    (name, *placing), channel = given["map_d"], given["map_d options"].get("imfchan", "")
    if not np.array_equal(placing, given["map_kd"][1:]):
        companions.note(f"the map_d {name!r:.80} is placed by the -s and -o of map_Kd, and not by its own")
    return companions.opacity(companions.image(name, folder=given["folder"]), texture, channel)


def converted(given: Definition, companions: Companions, default: float) -> Material:
    name = given.get("map_kd", [None])[0]
    texture = None if name is None else companions.texture(name, folder=given["folder"])
    alpha_texture = _alpha_texture(given, companions, texture)
    color = given.get("kd", np.full(3, default if texture is None else 1))
    specular, model = given.get("ks", np.zeros(3)).clip(0, 1), given.get("illum", 2)
    transparency, reflectance = 1 - given.get("d", 1 - given.get("tr", 0)), 0.0
    if "d" not in given and transparency == 1 and model not in (4, 6, 7, 9):  # as MeshLab writes for what is opaque
        transparency = 0
    alpha = 1
    if alpha_texture is not None and model not in (6, 7):  # the map multiplies d
        alpha, transparency = 1 - transparency, 0
    if is_glass := model in (6, 7):
        transparency = transparency or 1
        color = given.get("tf", 1) if transparency == 1 else color
    elif "pm" in given:
        reflectance = given["pm"] * (1 - min(max(given.get("pr", 0), 0), 1)) ** 2
    elif model in (3, 5, 8) and specular.any():
        color = color.clip(0, 1) + specular
        color, reflectance = color / max(color.max(), 1), specular.max() / color.max()
    made = material(
        color,
        texture,
        alpha_texture,
        alpha=alpha,
        specular=specular.max() if model >= 2 else 0,
        shininess=given.get("ns") or 50,
        reflectance=reflectance,
        transparency=transparency,
        ior=given.get("ni") or (1 if transparency and not is_glass else 1.5),
        emission=0 if "map_ke" in given else given.get("ke", 0),
    )
    if alpha_texture is not None and given["map_d options"].get("clamp") == "on":
        made["wrap"] = "clamp"
    return made
