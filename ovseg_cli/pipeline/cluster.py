"""Running clips on a Dask cluster whose workers see the same paths."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self
from uuid import uuid4

from distributed import Client, Future, Security, get_worker
from distributed.comm import connect

from ovseg_cli.core.errors import OvsegError, describe
from ovseg_cli.core.settings import Settings
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.models.device import LOGGER, choose_device
from ovseg_cli.models.folder import ModelFolder
from ovseg_cli.pipeline.admission import Fingerprint
from ovseg_cli.pipeline.labelling import Advance, Outcome, Task, run_task
from ovseg_cli.pipeline.segmenter import Segmenter

CONNECT_TIMEOUT_SECONDS, WORKER_TIMEOUT_SECONDS, POLL_SECONDS = 10, 600, 2


@dataclass(frozen=True)
class WorkerConfig:
    """For a worker's segmenter. The device is chosen there, since this machine may have no GPU."""

    wanted: Wanted
    settings: Settings
    device: str
    run_id: str  # makes each run read the example images and the aggregator afresh
    aggregator: Path | None
    models: Path | None


class ClusterPool:
    def __init__(
        self,
        address: str,
        segmenter: Segmenter,
        device: str,
        notify: Callable[[str], object] = LOGGER.warning,
    ) -> None:
        self._address, self._notify = address, notify
        self._client = _connect(address)
        aggregator, model_directory = segmenter.aggregator, segmenter.models.chosen_path
        paths = (path and path.absolute() for path in (aggregator, model_directory))
        self._config = WorkerConfig(
            segmenter.wanted, segmenter.settings, device, uuid4().hex, *paths
        )
        self.description = f"the cluster at {address}"
        try:
            self.settings = self._call_worker(_get_fingerprint)
        except BaseException:
            self._client.close()
            raise

    def check(self) -> None:
        self._call_worker(_check_segmenter)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def run(
        self, tasks: Sequence[Task], frames: Sequence[int], advance: Advance
    ) -> Iterator[Outcome]:
        running = {}
        for task, length in zip(tasks, frames, strict=True):
            out = replace(task.out, path=task.out.path.absolute())
            sent = replace(task, source=task.source.resolved(), out=out)
            future = self._client.submit(_run_task, sent, self._config, pure=False, priority=length)
            running[future] = task, length
        for future in self._iter_completed(list(running)):
            task, length = running.pop(future)
            advance(length)
            try:
                yield future.result()
            except Exception as error:  # such as one worker after another dying on this clip
                yield Outcome(task.name, error=describe(error))

    def _call_worker[T](self, function: Callable[[WorkerConfig], T]) -> T:
        [future] = self._iter_completed([self._client.submit(function, self._config, pure=False)])
        return future.result()

    def _iter_completed(self, futures: list[Future]) -> Iterator[Future]:
        """Dask itself would wait for ever for a cluster that has no workers."""
        completed: SimpleQueue[Future] = SimpleQueue()
        for future in futures:
            future.add_done_callback(completed.put)
        for _ in futures:
            while True:
                try:
                    future = completed.get(timeout=POLL_SECONDS)
                    break
                except Empty:
                    self._wait_for_worker()
            yield future

    def _wait_for_worker(self) -> None:
        try:
            if self._client.nthreads():
                return
            self._notify(
                f"the cluster at {self._address} has no workers: "
                f"waiting up to {WORKER_TIMEOUT_SECONDS} s for one"
            )
            self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise OvsegError(
                f"no worker joined the cluster at {self._address} in {WORKER_TIMEOUT_SECONDS} s: "
                "start one with `dask worker`, and run the same command again"
            ) from error
        except (OSError, RuntimeError) as error:
            raise OvsegError(f"lost the connection to the cluster at {self._address}") from error


async def _probe_address(address: str) -> None:
    """A `Client` that fails to start can print a traceback when it is collected."""
    security_options = Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):  # Dask's own omits the handshake
        (await connect(address, **security_options)).abort()


def _connect(address: str) -> Client:
    try:
        asyncio.run(_probe_address(address))
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OvsegError(f"no Dask scheduler answers at {address}") from error
    except Exception as error:  # Dask's checks of an address raise many types
        if address.startswith(("tls://", "wss://")):
            advice = "set the certificates under distributed.comm.tls in Dask's configuration"
        else:
            advice = "give the scheduler's address, as in tcp://head:8786"
        raise OvsegError(f"cannot use --cluster {address}: {advice}") from error


@lru_cache(1)
def _get_segmenter(config: WorkerConfig) -> Segmenter:
    device = choose_device(config.device).shared(0, get_worker().state.nthreads)
    models = ModelFolder(device, config.models)
    return Segmenter(config.wanted, config.settings, models=models, aggregator=config.aggregator)


def _get_fingerprint(config: WorkerConfig) -> Fingerprint:
    return _get_segmenter(config).fingerprint


def _check_segmenter(config: WorkerConfig) -> None:
    _get_segmenter(config).check()


def _run_task(task: Task, config: WorkerConfig) -> Outcome:
    if not task.out.index.exists():
        return Outcome(task.name, error=f"a worker cannot see {task.out.path}", is_fatal=True)
    return run_task(task, _get_segmenter(config), lambda _: None)
