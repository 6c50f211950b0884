"""The body of ``secondorder compare``."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path

from secondorder.compare import networks
from secondorder.compare.grid import Parameters


def _compare(given: Parameters, out: Path) -> None:
    title = given.file.name if given.file else "the diabetes data"
    print(f"Reading {title}.", flush=True)
    problem = given.problem()
    # These imports take seconds, which a file that is refused should not wait for.
    from secondorder.compare import report
    from secondorder.report.stats import number
    from secondorder.runs.quiet import import_quietly
    from secondorder.studies.study import duration

    report.claim_folder(out)
    budget = given.budget or networks.BUDGET
    estimate = duration(networks.estimated_seconds(problem, budget))
    print(*report.facts(problem), sep="\n")
    print(
        f"\nEach run gets {budget:,} gradients (--budget). Estimated time: {estimate}.", flush=True
    )
    import_quietly("keras")
    console = sys.stderr if sys.stderr.isatty() else sys.stdout
    found = networks.compare(problem, given.seed, budget, console=console)
    report.write(found, title, out)
    table = found.table.assign(chosen=found.table["chosen"].map({True: "yes", False: "no"}))
    print("", table.to_string(index=False, float_format=number), sep="\n", end="\n\n")
    caption = f"{report.caption(found)} {report.MORE_COLUMNS}"
    answer = report.conclusion(found), report.headline(found), *report.warnings(problem)
    print(caption, *answer, sep="\n\n")
    print(f"\nOpen {out / 'report.html'}")


def run(options: Mapping[str, object], out: Path) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if str(options["target"]) in ("", "None", "null"):  # which a chapter would take for "not set"
        options = {**options, "target": f"{options['target']} "}
    try:
        _compare(Parameters.parse(options), out)
    except KeyboardInterrupt:
        print("\nInterrupted. The comparison is not saved.", file=sys.stderr)
        sys.exit(130)
