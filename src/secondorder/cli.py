"""The ``secondorder`` command. Imports wait inside the commands, so that ``--help`` is instant."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Build the secondorder book, record its runs, and check them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Typer has no repeatable two-value option, so `-p NAME VALUE` is read from the left-over words.
_PAIRS = {"allow_extra_args": True, "ignore_unknown_options": True}

Scale = Annotated[str, typer.Option(help="quick, book or paper.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Ignore the shipped records.")]
Results = Annotated[Path | None, typer.Option(help="Folder for your records. [default: _results]")]
Data = Annotated[Path | None, typer.Option(help="Folder with image data. [default: download]")]
Workers = Annotated[int | None, typer.Option(help="Local workers. [default: one a core or GPU]")]
Scheduler = Annotated[str | None, typer.Option(help="Address of an existing Dask scheduler.")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("\nInterrupted. Finished runs are saved; the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    except (ValueError, RuntimeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


def _use_data(folder: Path | None) -> None:
    """Through the environment, so that studies and chapters without images ignore it."""
    if folder:
        os.environ["SECONDORDER_DATA"] = str(folder.absolute())


def _split(words: list[str], **options: Any) -> tuple[list[str], dict[str, Any]]:
    """Positional words, and the parameters that the options and ``-p`` pairs give."""
    positional, given = [], {name: v for name, v in options.items() if v is not None}
    while words:
        word, *words = words
        if word == "-p":
            if len(words) < 2:
                raise ValueError("-p takes a name and a value, as in: -p seeds 3")
            name, given[name], *words = words
        elif word.startswith("-"):
            raise ValueError(f"No such option: {word}. See --help.")
        else:
            positional.append(word)
    return positional, given


@app.command(context_settings=_PAIRS)
def build(
    chapters: Annotated[
        list[str] | None, typer.Argument(metavar="CHAPTER... [-p NAME VALUE]")
    ] = None,
    scale: Scale = "book",
    fresh: Fresh = False,
    out: Annotated[Path, typer.Option(help="Folder for the site and its tables.")] = Path("_build"),
    results: Results = None,
    data: Data = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the chapters (all by default) and render the site."""
    from secondorder.book import build

    _use_data(data)
    with _plain_errors():
        names, given = _split(
            chapters or [],
            scale=scale,
            fresh=fresh,
            results_dir=results,
            workers=workers,
            scheduler=scheduler,
        )
        print(f"Open {build(names, given, out)}")


@app.command(context_settings=_PAIRS)
def run(
    study: Annotated[list[str], typer.Argument(metavar="STUDY [-p NAME VALUE]...")],
    scale: Scale = "book",
    fresh: Fresh = False,
    results: Results = None,
    data: Data = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Make only the runs with this setting."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count and estimate.")] = False,
) -> None:
    """Train and record a study's missing runs."""
    from secondorder.studies.study import STUDIES, Study

    _use_data(data)
    with _plain_errors():
        names, given = _split(
            study,
            scale=scale,
            fresh=fresh,
            results_dir=results,
            workers=workers,
            scheduler=scheduler,
        )
        if len(names) != 1:
            raise ValueError(f"Name one study: {', '.join(STUDIES)}.")
        chosen = Study(names[0], given)
        for condition in only or []:
            chosen.narrow(condition)
        print(chosen.summary(), flush=True)
        if not dry_run and chosen.missing():
            chosen.run()
            print(f"Saved in {chosen.store.path}")


@app.command()
def verify(
    studies: Annotated[list[str] | None, typer.Argument(help="[default: all]")] = None,
    data: Data = None,
) -> None:
    """Retrain the start of a sample of the shipped records, and compare."""
    from secondorder.runs.spec import Context
    from secondorder.studies.parameters import data_folder
    from secondorder.studies.study import STUDIES
    from secondorder.studies.verify import verify

    with _plain_errors():
        checks = verify(studies or STUDIES, Context(data_folder(data)))
    for check in checks:
        print(f"{check.status:8}{check.text}")
    statuses = [check.status for check in checks]
    print(", ".join(f"{statuses.count(s)} {s.lower()}" for s in ("ok", "FAILED", "skipped")))
    if "FAILED" in statuses:
        raise typer.Exit(1)


@app.command()
def compare(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV or .npz file of up to 20 MB.")],
    target: Annotated[str, typer.Option(help="The column or array to predict.")],
    out: Annotated[Path, typer.Option(help="Folder for report.html.")] = Path("_compare"),
) -> None:
    """Fit a shallow and a deep network of equal size to your table."""
    from secondorder import comparison
    from secondorder.report.stats import number
    from secondorder.runs.quiet import import_quietly
    from secondorder.studies import own_data

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with _plain_errors():
        problem = own_data.load(file, target, seed=0)
        report = comparison.claim_folder(out)
        print("\n".join(comparison.facts(problem)), flush=True)
        import_quietly("keras")
        found = own_data.compare(problem, seed=0, budget=own_data.BUDGET)
        table = found.table.to_string(index=False, float_format=number)
        print(f"\n{table}\n\n{comparison.caption(found)}\n{comparison.conclusion(found)}")
        comparison.write_report(found, file.name, report)
    print(f"Open {report}")
