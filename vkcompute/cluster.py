"""A Dask cluster on this machine, whose workers each have a device of their own."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from vkcompute.base.arguments import whole_number
from vkcompute.base.libraries import require
from vkcompute.errors import ArgumentError
from vkcompute.runtime import registry
from vkcompute.scaling.team import Team, as_list, each_card

if TYPE_CHECKING:
    import distributed

__all__ = ["local"]

_WHAT = "cluster.local"
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_THREADS = ("LP_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def local(devices: registry.DeviceLike = None, *, threads: int | None = None) -> "distributed.Client":
    """Start a worker process for each of `devices`, which may repeat, and give the `distributed.Client` of them.

    By default there is one for each GPU, or without any one on the CPU. `threads` limits what a driver on the CPU, and
    BLAS, use in each worker. The cluster listens only on 127.0.0.1, and closes with the client. Workers import the
    main script anew, so call this under `if __name__ == "__main__":`.
    """
    distributed, dask = require("distributed", _WHAT), require("dask", _WHAT)
    ids = _ids(devices)
    limits = {}
    if threads is not None:
        limits = dict.fromkeys(_THREADS, str(whole_number(threads, 1, 4096, f"{_WHAT}: threads")))
    each = _LOOPBACK | {"nthreads": 1, "memory_limit": 1 / len(ids), "silence_logs": logging.ERROR}
    workers = {
        f"worker-{number}": {"cls": distributed.Nanny, "options": each | {"env": {"VKCOMPUTE_DEVICE": name}}}
        for number, name in enumerate(ids)
    }
    # In the place of Dask's own settings, which hold BLAS to one thread and make every large allocation slow.
    with _environment(limits), dask.config.set({"distributed.nanny.pre-spawn-environ": limits}):
        scheduler = {"cls": distributed.Scheduler, "options": _LOOPBACK | {"port": 0}}
        cluster = distributed.SpecCluster(workers, scheduler, silence_logs=logging.ERROR)

    class Client(distributed.Client):  # type: ignore[name-defined]
        def close(self, *arguments: Any, **options: Any) -> None:
            super().close(*arguments, **options)
            cluster.close()

    return Client(cluster)


def _ids(devices: registry.DeviceLike) -> list[str]:
    if devices is None:
        return [found.id for found in each_card() if found.is_gpu] or [Team("all")[0].id]
    if not (names := as_list(devices)):
        raise ArgumentError(f"{_WHAT}: devices: expected at least one, got an empty list")
    return [found.id for name in names for found in Team(name)]


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """For the processes that start within the block. What Dask sets for them is taken back too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
