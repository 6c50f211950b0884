"""Run a list of specs, with one progress bar, handing each record over as it finishes."""

import importlib.util
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from secondorder.runs.devices import Hardware, announce
from secondorder.runs.progress import progress
from secondorder.runs.record import Record, make_record
from secondorder.runs.spec import Context, Spec

if TYPE_CHECKING:
    from distributed import Client

COMPILE_SECONDS = 3.0
Finished = Generator[tuple[Spec, Record | str], None, None]


class SweepError(RuntimeError):
    """Some runs raised. All the others were saved."""


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _attempt(spec: Spec, context: Context) -> Record | str:
    try:
        return make_record(spec, context)
    except Exception as error:
        return _describe(error)


def _homes(specs: Sequence[Spec], workers: list[str]) -> list[str | None]:
    """A preferred worker for each short run, so that each loop is compiled on one worker only."""
    load = dict.fromkeys(workers, 0.0)
    chosen: dict[object, str] = {}
    homes: list[str | None] = []
    for spec in specs:
        # A lone run shares nothing. It may also be a retry, whose worker has just died.
        if not workers or len(specs) == 1 or spec.cost() > COMPILE_SECONDS:
            homes.append(None)
            continue
        if spec.compilation_key not in chosen:
            chosen[spec.compilation_key] = min(load, key=load.__getitem__)
            load[chosen[spec.compilation_key]] += COMPILE_SECONDS
        load[chosen[spec.compilation_key]] += spec.cost()
        homes.append(chosen[spec.compilation_key])
    return homes


def _outcomes(
    client: "Client", specs: Sequence[Spec], context: Context
) -> Iterator[tuple[Spec, Record | str | Exception]]:
    """Submit ``specs`` together. An exception is Dask's: a run's own comes back as text."""
    from distributed import as_completed

    from secondorder.runs.cluster import TASK_PREFIX

    batch = uuid.uuid4().hex[:8]
    homes = _homes(specs, list(client.nthreads()))
    futures = {
        client.submit(
            _attempt,
            spec,
            context,
            key=f"{TASK_PREFIX}{batch}{spec.key}",
            priority=-i,
            workers=home,
            allow_other_workers=home is not None,
        ): spec
        for i, (spec, home) in enumerate(zip(specs, homes, strict=True))
    }
    for future in as_completed(futures, loop=client.loop):
        try:
            result = future.result()
        except Exception as error:
            result = error
        yield futures[future], result
        future.release()


def _on_cluster(
    specs: Sequence[Spec], context: Context, workers: int | None, scheduler: str | None
) -> Finished:
    from distributed import KilledWorker

    from secondorder.runs.cluster import connect, threads_per_run

    with connect(workers, scheduler, len(specs)) as client:
        if not workers and not scheduler:
            context = replace(context, threads=threads_per_run(len(client.nthreads()), len(specs)))
        batches = [list(specs)]
        while batches:
            batch = batches.pop()
            for spec, result in _outcomes(client, batch, context):
                # Dask also blames a worker's death on the runs that only waited there.
                if isinstance(result, KilledWorker) and len(batch) > 1:
                    batches.append([spec])
                else:
                    yield spec, _describe(result) if isinstance(result, Exception) else result


def sweep(
    specs: Sequence[Spec],
    save: Callable[[Record], object],
    context: Context,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Run ``specs``, the longest first. Without Dask installed they run in this process."""
    if not specs:
        return
    specs = sorted(specs, key=lambda spec: -spec.cost())
    finished: Finished
    if importlib.util.find_spec("distributed"):
        finished = _on_cluster(specs, context, workers, scheduler)
    elif scheduler or (workers or 1) > 1:
        raise SweepError("Several workers need Dask. Install it, or pass --workers 1.")
    else:
        announce(Hardware.find().line(1))
        finished = ((spec, _attempt(spec, context)) for spec in specs)

    failures = []
    remote_devices = set()  # which are known only once a worker has used them
    with progress(specs) as advance, closing(finished):
        for spec, result in finished:
            if isinstance(result, str):
                failures.append(f"  {spec}: {result}")
            else:
                save(result)
                if scheduler and (device := result["provenance"]["device"]) not in remote_devices:
                    remote_devices.add(device)
                    announce(f"Device: {device}, on the cluster.")
            advance(spec)
    if failures:
        raise SweepError(
            f"{len(failures)} of {len(specs)} runs failed; the others are saved.\n"
            + "\n".join(failures)
        )
