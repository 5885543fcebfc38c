"""How the families scale: with the input, with a second device, with workers, and past the host's memory."""

from collections.abc import Iterable

from vkcompute.base.arguments import Progress, starting
from vkcompute.bench.results import Run, Trial
from vkcompute.bench.scaling import _disk, _sharing
from vkcompute.errors import Error, UnavailableError

TRIALS = _disk.TRIALS | _sharing.TRIALS  # in this order, since Linux counts our peak of memory as a child's too


def select(only: Iterable[str] | None) -> list[str]:
    return starting(only, TRIALS, "trial of scaling")


def run(found: Run, names: list[str], progress: Progress) -> None:
    """On the run's first device. Only a GPU gets the full sizes."""
    device = found.devices[0]
    scale = 1 / 4096 if found.quick else 1.0 if device.is_gpu else 1 / 128
    for done, name in enumerate(names):
        progress(name, done, len(names))
        trial = Trial(name=name, device=device.id)
        try:
            TRIALS[name](trial, device, scale)
        except Error as error:
            trial.ok, trial.detail = None if isinstance(error, UnavailableError) else False, str(error)
        found.scaling.append(trial)
        device.trim()
