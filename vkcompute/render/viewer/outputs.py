"""Where pictures go: a file, numbered files, or an animation."""

import contextlib
import itertools
import re
from pathlib import Path

import numpy as np
from PIL import Image

from vkcompute.base import files
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, FileError
from vkcompute.formats.images.io import fitted, write
from vkcompute.formats.images.picture import Picture

SLOWEST, FASTEST = 0.1, 100.0  # frames a second

_ANIMATED, _EXACT = (".png", ".gif", ".webp"), (".npy", ".tif", ".tiff")
_NUMBER = re.compile(r"%(0[1-9])?d(?![A-Za-z])")
_FASTEST_GIF, _LONGEST_GIF = 50.0, 655  # browsers slow a faster one down; the seconds that one frame can last
_PALETTE_FRAMES, _PALETTE_PIXELS = 16, 1 << 15  # from which a GIF's colours are chosen; of each frame
_BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]], np.int16)


class Output:
    """Takes one picture, or `frames` of them. A name that cannot hold them is refused at once."""

    def __init__(self, path: Path, size: tuple[int, int], frames: int | None, channels: int = 3) -> None:
        self.path, self.paths, self._ending = path, [path], path.suffix.lower()
        is_numbered = bool(frames and _NUMBER.search(path.name))
        self.is_animation, self.is_exact = bool(frames) and not is_numbered, self._ending in _EXACT
        self.fastest = _FASTEST_GIF if self._ending == ".gif" else FASTEST
        self._frames: list[Image.Image] = []
        if frames and is_numbered:
            self.paths = [_numbered(path, number) for number in range(frames)]
        for each in self.paths:
            files.check_writable(each)
        if self.is_animation and self._ending not in _ANIMATED:
            raise ArgumentError(
                f"{path}: an animation ends in {', '.join(_ANIMATED)}; "
                f"for a file a frame, give a name such as {path.stem}-%04d{path.suffix or '.png'}"
            )
        if self._ending != ".gif":
            fitted(_picture(np.broadcast_to(np.uint8(0), (*size[::-1], channels))), self.paths[0])
        elif not self.is_animation:
            raise ArgumentError(f"{path}: GIF is for a whole animation, with --frames; write single pictures as .png")
        rehearse(self.paths[-1])

    def check_rate(self, frames: int, fps: float) -> None:
        if not SLOWEST <= fps <= self.fastest:
            raise ArgumentError(f"--fps: expected {SLOWEST:g} to {self.fastest:g} for {self.path}, got {fps:g}")
        if self._ending == ".gif" and frames / fps > _LONGEST_GIF:
            raise ArgumentError(f"{self.path}: would last {frames / fps:,.0f} s, over a GIF's {_LONGEST_GIF} s")

    def add(self, number: int, pixels: np.ndarray) -> None:
        """The pixels may be changed afterwards."""
        if self.is_animation:
            self._frames.append(Image.fromarray(pixels).convert("RGB"))
        else:
            write(_picture(pixels), self.paths[number])

    def finish(self, fps: float) -> None:
        """Delays are whole ticks, and rounding them does not add up."""
        tick = 10 if self._ending == ".gif" else 1  # milliseconds
        delays = tick * np.diff(np.rint(np.arange(len(self._frames) + 1) * (1000 / tick / fps))).astype(int)
        first, *rest = _with_one_palette(self._frames) if self._ending == ".gif" else self._frames
        options = {"duration": delays.tolist() if rest else int(delays[0]), "loop": 0, "lossless": True}
        with files.replacing(self.path) as scratch:
            first.save(scratch, self._ending[1:], save_all=True, append_images=rest, **options)


def _numbered(path: Path, number: int) -> Path:
    return path.with_name(_NUMBER.sub(lambda found: found[0] % number, path.name))


def _picture(pixels: np.ndarray) -> Picture:
    pixels = np.atleast_3d(pixels)
    return Picture(pixels, "grey" if pixels.shape[2] == 1 else "rgb")


def _with_one_palette(frames: list[Image.Image]) -> list[Image.Image]:
    """One palette and an ordered dither, so that what stands still does not flicker."""
    rng = np.random.default_rng(0)
    chosen = frames[:: ceil_div(len(frames), _PALETTE_FRAMES)]
    sample = np.stack([rng.choice(np.asarray(frame).reshape(-1, 3), _PALETTE_PIXELS) for frame in chosen])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=len(chosen) * 500)
    rows, columns = np.ogrid[: frames[0].height, : frames[0].width]
    noise = (_BAYER[rows % 4, columns % 4] // 2 - 4)[..., None]
    dithered = (Image.fromarray((np.asarray(frame) + noise).clip(0, 255).astype(np.uint8)) for frame in frames)
    return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in dithered]


class _Rehearsed(Exception):
    pass


def rehearse(path: Path) -> None:
    """Refuse a file that could not be written after the work, as in a read-only folder. Nothing is left behind."""
    files.check_writable(path)
    with contextlib.suppress(_Rehearsed), files.replacing(path) as scratch:
        if scratch != path:
            scratch.touch()
        raise _Rehearsed


def write_new(pixels: np.ndarray, stem: str) -> Path:
    """A PNG in the current folder, under the first number that is free."""
    for number in itertools.count(1):
        path = Path(f"{stem}-{number:03}.png")
        try:
            path.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise FileError(f"{path}: cannot be written: {error.strerror}") from None
    try:
        write(_picture(pixels), path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path
