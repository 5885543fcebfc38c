"""What `isosurface` and `reconstruct` share: checks before the work, its measurement, the report and the preview."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
import typer

from vkcompute import _text
from vkcompute.cli._shared import check_distinct, check_outputs, progress, write_json
from vkcompute.errors import ArgumentError, Error
from vkcompute.runtime import registry

if TYPE_CHECKING:
    from vkcompute.mesh import Mesh

T = TypeVar("T")

Target = Annotated[Path, typer.Argument(metavar="OUT", help="Ends in .obj, .ply, .stl or .glb.")]
Preview = Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also write a picture of the mesh.")]


class Job:
    """The way from one file to a mesh in another. Outputs that cannot be written are refused at once."""

    def __init__(self, source: Path, target: Path, json: Path | None, preview: Path | None, device: str | None) -> None:
        from vkcompute.mesh._formats import writer_of

        writer_of(target)
        check_outputs(json, preview)
        if preview and preview.suffix.lower() != ".png":
            raise ArgumentError(f"--preview: expected a name that ends in .png, got {preview}")
        check_distinct(source, target, json, preview)
        self.source, self.target, self.json, self.device = source, target, json, registry.device(device)
        self.preview = preview
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []

    def run(self, read: Callable[[Path], T], compute: Callable[..., "Mesh"]) -> tuple[T, "Mesh"]:
        """`compute` takes what was read, and the keywords `progress` and `device`."""
        from vkcompute.mesh._formats import surface, write_mesh

        with progress() as step:
            step(f"reading {self.source.name}", 0, 1)
            with self._timing("read"):
                content = read(self.source)
            step(f"meshing on {self.device.id}", 0, 1)
            with self._timing("compute"):
                self.device._stream.pool.peak = 0
                try:
                    mesh = compute(content, progress=step, device=self.device)
                except ArgumentError as error:
                    raise ArgumentError(f"{self.source}: {error}") from None
            step(f"writing {self.target.name}", 0, 1)
            with self._timing("write"):
                write_mesh(self.target, mesh)
        if self.target.suffix.lower() == ".stl" and not surface.fits_float32(np.asarray(mesh.vertices)):
            self.notes.append(f"{self.target} is text, since binary STL would round coordinates so far from the origin")
        return content, mesh

    @contextlib.contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = time.perf_counter() - start

    def report(self, mesh: "Mesh", summary: str, **details: Any) -> None:
        """`summary` describes the input in words, and `details` are the command's own fields of the JSON."""
        on_device, on_host, total = self.device._stream.pool.peak, _peak_resident(), sum(self.seconds.values())
        fields = {
            "format": 1,
            "input": str(self.source),
            "output": str(self.target),
            "device": self.device.id,
            "triangles": len(mesh.faces),
            "vertices": len(mesh.vertices),
            **details,
            **{f"{stage}_ms": 1000 * seconds for stage, seconds in (self.seconds | {"total": total}).items()},
            "peak_device_bytes": on_device,
            "peak_host_bytes": on_host,
            "warnings": self.notes,
        }
        write_json(self.json, fields)
        stages = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in self.seconds.items())
        print(f"{self.source}: {summary}")
        print(f"{self.target}: {len(mesh.faces):,} triangles, {len(mesh.vertices):,} vertices")
        print(f"time: {total:.2f} s ({stages})")
        host = f", {_text.size(on_host)} on the host" if on_host else ""
        print(f"peak memory: {_text.size(on_device)} on {self.device.id}{host}", flush=True)
        for note in self.notes:
            print(f"vkcompute: warning: {note}", file=sys.stderr)

    def draw(self, mesh: "Mesh", is_z_up: bool) -> None:
        """The preview, if one was asked for. It comes last, so that it can cost neither the mesh nor the report."""
        if not self.preview:
            return
        from vkcompute.image._formats import write
        from vkcompute.image._formats.picture import Picture
        from vkcompute.render._viewer.pictures import preview

        try:
            with progress() as step:
                step(f"drawing {self.preview.name}", 0, 1)
                write(Picture(preview(mesh, is_z_up, step, self.device), "rgb"), self.preview)
        except (Error, MemoryError) as error:
            cause = str(error) or "out of memory"
            print(f"vkcompute: {self.target} is written, but its preview failed: {cause}", file=sys.stderr)
            raise typer.Exit(1) from None
        print(f"preview: {self.preview}")


def _peak_resident() -> int | None:
    """Of this process, in bytes."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
