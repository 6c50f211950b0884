"""The body of ``secondorder compare``."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path

from secondorder.compare.grid import Parameters


def run(file: Path, target: str, out: Path, options: Mapping[str, object]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if target in ("", "None", "null"):  # which a chapter would take for "not set"
        target += " "
    given = Parameters.parse({"file": file, "target": target, **options})
    print(f"Reading {file.name}.", flush=True)
    problem = given.problem()
    # These imports take seconds, which a file that is refused should not wait for.
    from secondorder.compare import networks, report
    from secondorder.report.stats import number
    from secondorder.runs.quiet import import_quietly

    report.claim_folder(out)
    print(*report.facts(problem), sep="\n")
    print(f"\nEach run gets {given.gradients:,} gradients (--budget).", flush=True)
    import_quietly("keras")
    console = sys.stderr if sys.stderr.isatty() else sys.stdout
    found = networks.compare(problem, given.seed, given.gradients, console=console)
    report.write(found, file.name, out)
    print(f"\n{report.caption(problem)}\n")
    for table in (found.table.filter(regex="^(?!final|Q)"), report.contests(found)):
        print(table.to_string(index=False, float_format=number), end="\n\n")
    print(report.headline(found), *report.caveats(problem), sep="\n")
    print(f"\nOpen {out / 'report.html'}")
