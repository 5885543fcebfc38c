import io

import numpy as np
import pytest
from PIL import Image

from vkcompute.render import Model


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda name, content: Model.load(write(name, content))


@pytest.fixture
def pixels():
    return np.arange(0, 240, 20, np.uint8).reshape(2, 2, 3)


@pytest.fixture
def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def areas():
    """Of a model's triangles, as vectors."""

    def areas(model):
        a, b, c = model.vertices[model.faces.T]
        return np.cross(b - a, c - a) / 2

    return areas


@pytest.fixture
def leaf_png():
    """A transparent red pixel, and a green one that is 80% there."""
    Image.fromarray(np.uint8([[[255, 0, 0, 0], [0, 255, 0, 204]]])).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
