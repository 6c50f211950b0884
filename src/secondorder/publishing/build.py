"""Build the book: check the parameters, run the chapters, and replace the site when it is whole."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from filelock import FileLock, Timeout

from secondorder import compare as own_data
from secondorder.publishing import results, site
from secondorder.publishing.execution import BuildError, execute_all, parameters_of
from secondorder.publishing.repository import Repository
from secondorder.runs.devices import Hardware
from secondorder.studies import CHAPTERS, STUDIES
from secondorder.studies.parameters import ParameterError, refuse_unknown
from secondorder.studies.study import Study

__all__ = ["BuildError", "build", "parameters_of", "plan"]

KEPT = ".chapters"  # one folder a chapter, from which the site is rendered
PRODUCTS = ("html", "notebooks", "tables", "figures", "claims.csv", KEPT)
MARKER = ".secondorder-build"
MOST_AT_ONCE = 4  # each kernel takes about a gigabyte


def _chapter(word: str) -> str:
    """Accept ``01_capacity``, ``capacity``, ``01`` and ``1``."""
    for name in CHAPTERS:
        if Path(word).stem in (name, name[3:], name[:2], name[:2].removeprefix("0")):
            return name
    raise ParameterError(f"Unknown chapter {word!r}. Valid chapters: {', '.join(CHAPTERS)}.")


def _study(chapter: str, given: Mapping[str, Any]) -> Study | None:
    return Study(chapter[3:], given) if chapter[3:] in STUDIES else None


def plan(words: Sequence[str], given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each chosen chapter's parameters, all checked before the first chapter runs."""
    chosen = sorted({_chapter(word) for word in words} or CHAPTERS, key=CHAPTERS.index)
    valid = {name: parameters_of(name).names() for name in chosen}
    refuse_unknown(list(given), list(dict.fromkeys(sum(valid.values(), []))))
    if "output_dir" in given:
        raise ParameterError("A build sets output_dir itself. Choose its folder with --out.")
    plans = {}
    for name in chosen:
        own = {key: value for key, value in given.items() if key in valid[name]}
        try:
            parsed = parameters_of(name).parse(own)
        except ParameterError as error:
            raise ParameterError(f"{name}: {error}") from None
        if isinstance(parsed, own_data.Parameters):
            parsed.problem()
        elif study := _study(name, own):
            study.refuse_surprises()
        plans[name] = {
            key: str(value) if isinstance(value, Path) else value for key, value in own.items()
        } | {"results_dir": str(parsed.results)}
    return plans


def _run_chapters(plans: Mapping[str, Mapping[str, Any]], kept: Path) -> None:
    # A chapter that trains uses every core by itself.
    trains = any((study := _study(name, own)) and study.missing() for name, own in plans.items())
    notebooks = execute_all(
        {name: {**own, "output_dir": str(kept / name)} for name, own in plans.items()},
        at_once=1 if trains else min(CPU_COUNT, MOST_AT_ONCE),
    )
    for name, own in plans.items():
        parsed = parameters_of(name).parse(own)
        results.keep(kept / name, notebooks[name], parsed, _study(name, own))


@contextmanager
def _terminated_like_interrupted() -> Iterator[None]:
    """SIGTERM would end Python at once, and leave the staging folder behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """A scratch folder in ``out``, for one build at a time. A failed build leaves nothing."""
    ours = (out / MARKER).exists()
    # Before builds kept their chapters, they wrote no figures folder.
    foreign = () if (out / KEPT).exists() and ours else ("figures",) if ours else PRODUCTS
    if taken := [name for name in foreign if (out / name).exists()]:
        raise BuildError(f"{out / taken[0]} is not from an earlier build. Choose another --out.")
    new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = out / f"{MARKER}.lock"
    try:
        with FileLock(lock, timeout=0), _terminated_like_interrupted():
            try:
                for abandoned in out.glob(f"{MARKER}-staging-*"):
                    shutil.rmtree(abandoned)
                with tempfile.TemporaryDirectory(prefix=f"{MARKER}-staging-", dir=out) as folder:
                    yield Path(folder).absolute()
            finally:
                with suppress(OSError):
                    lock.unlink()
                    if new:
                        out.rmdir()
    except Timeout:
        raise BuildError(
            f"Another build is writing to {out}. Wait, or choose another --out."
        ) from None


def build(
    words: Sequence[str], given: Mapping[str, Any], out: Path, repository: str | None = None
) -> Path:
    """Run the chosen chapters, and render the site with them and those of earlier builds.

    Args:
        words: The chapters to run. None at all means every chapter.
        given: Parameters. Each chapter gets those that it takes.
        out: The folder for the site, whose previous one stays until the new one is whole.
        repository: The project's address on GitHub, for the source and Colab buttons.

    Returns:
        The site's first page.
    """
    address = Repository.parse(repository) if repository else None
    plans = plan(words, given)
    print(Hardware.find().line(), flush=True)
    with _staging(out) as stage:
        for name in CHAPTERS:
            if name not in plans and (out / KEPT / name).is_dir():
                shutil.copytree(out / KEPT / name, stage / KEPT / name)
        _run_chapters(plans, stage / KEPT)
        print("Rendering the site", flush=True)
        site.render(stage / KEPT, stage, address)
        (out / MARKER).touch()
        for name in PRODUCTS:
            if (out / name).exists():
                (out / name).rename(stage / f"previous-{name}")
            (stage / name).rename(out / name)
    return out / "html" / "index.html"
