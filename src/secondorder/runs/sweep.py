"""Run a list of specs, with one progress bar, handing each record over as it finishes."""

import importlib.util
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace

from secondorder.runs.devices import Hardware, announce, offered_gpus
from secondorder.runs.progress import progress
from secondorder.runs.record import Record, make_record
from secondorder.runs.spec import Context, Spec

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


def _in_this_process(specs: Sequence[Spec], context: Context) -> Finished:
    announce(Hardware.find().line(1))
    yield from ((spec, _attempt(spec, context)) for spec in specs)


def _on_cluster(
    specs: Sequence[Spec], context: Context, workers: int | None, scheduler: str | None
) -> Finished:
    from distributed import KilledWorker, as_completed

    from secondorder.runs import cluster

    if cluster.CPU_COUNT == 1 and not (workers or scheduler or offered_gpus()):
        yield from _in_this_process(specs, context)  # A worker would only load Keras once more.
        return
    with cluster.existing(scheduler) if scheduler else cluster.local(workers, len(specs)) as client:
        if not workers and not scheduler:
            threads = cluster.threads_per_run(len(client.nthreads()), len(specs))
            context = replace(context, threads=threads)
        task = (cluster.in_child, _attempt) if scheduler else (_attempt,)
        batches = [list(specs)]
        while batches:
            batch = batches.pop()
            futures = {
                client.submit(*task, spec, context, pure=False, priority=-i, retries=2): spec
                for i, spec in enumerate(batch)
            }
            for future in as_completed(futures, loop=client.loop):
                try:
                    yield futures[future], future.result()
                except Exception as error:  # Dask's, because a run's own comes back as text
                    # Dask also blames a worker's death on the runs that only waited there.
                    if isinstance(error, KilledWorker) and len(batch) > 1:
                        batches.append([futures[future]])
                    else:
                        yield futures[future], _describe(error)
                future.release()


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
    if importlib.util.find_spec("distributed"):
        finished = _on_cluster(specs, context, workers, scheduler)
    elif scheduler or (workers or 1) > 1:
        raise SweepError("Several workers need Dask. Install it, or pass --workers 1.")
    else:
        finished = _in_this_process(specs, context)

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
