"""Build the book: check the parameters, run the chapters, and replace the site when it is whole."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT

from secondorder import compare
from secondorder.publishing import output, results, site
from secondorder.publishing.execution import execute_all, parameters_of
from secondorder.publishing.output import KEPT
from secondorder.publishing.repository import Repository
from secondorder.runs.devices import Hardware
from secondorder.studies import CHAPTERS, STUDY_OF
from secondorder.studies.parameters import ParameterError, refuse_unknown
from secondorder.studies.study import Study

MOST_AT_ONCE = 4  # each kernel takes about a gigabyte


def _chapter(word: str) -> str:
    """Accept ``01_capacity``, ``capacity``, ``01`` and ``1``."""
    for name in CHAPTERS:
        number, _, subject = name.partition("_")
        if Path(word).stem in (name, subject, number, number.removeprefix("0")):
            return name
    raise ParameterError(f"Unknown chapter {word!r}. Valid chapters: {', '.join(CHAPTERS)}.")


def _study(chapter: str, given: Mapping[str, Any]) -> Study | None:
    return Study(STUDY_OF[chapter], given) if chapter in STUDY_OF else None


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
        if isinstance(parsed, compare.Parameters):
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
    with output.opened(out) as folder:
        stage, earlier = folder.stage, [name for name in CHAPTERS if (out / KEPT / name).is_dir()]
        # These are the files that people edit or have already. Refuse before anything trains.
        notebooks = [f"notebooks/{name}.ipynb" for name in (*plans, *earlier)]
        folder.check(["claims.csv", "html/index.html", *notebooks])
        for name in set(earlier) - set(plans):
            shutil.copytree(out / KEPT / name, stage / KEPT / name)
        _run_chapters(plans, stage / KEPT)
        print("Rendering the site", flush=True)
        site.render(stage / KEPT, stage, address)
        folder.publish(whole=True)
    return out / "html" / "index.html"
