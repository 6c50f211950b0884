"""Retrain a sample of the shipped records, to catch code that no longer gives their numbers.

Optimisers amplify rounding differences between processors, so there are two checks. The start of
one run of every group (method, precision, kind of start) must be the same to several digits. The
end of one run of every method and precision must be the same within a factor.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from secondorder.runs.record import Record
from secondorder.runs.spec import Context, Spec
from secondorder.runs.sweep import sweep
from secondorder.studies.study import Study
from secondorder.studies.training import VERIFIED_STEPS

# Below this, a mean squared error is rounding noise.
ATOL = 1e-12
# Where a run ends below this, rounding decides how far below.
FLOOR = 1e-10
LEAST_FACTOR, MOST_FACTOR = 1.2, 30.0
LEAST_STEPS = 4 * VERIFIED_STEPS  # for a run whose end says more than its start
COMPILE_SECONDS = 3
ENDING_SECONDS = 120  # for all the whole runs together


class Check(NamedTuple):
    status: str  # "ok", "FAILED" or "skipped"
    text: str


class Shipped(NamedTuple):
    study: str
    spec: Spec
    record: Record

    @property
    def seconds(self) -> float:
        return self.record["provenance"]["cpu_seconds"] + COMPILE_SECONDS

    @property
    def method(self) -> str:
        """The optimiser and its precision, as far as the spec names them."""
        fields = self.record["spec"]
        method = fields.get("method", f"{self.spec.kind} run")
        dtype = getattr(self.spec, "dtype", None)
        return f"{method}, {dtype}" if dtype else str(method)


def _losses(record: Record) -> dict[str, dict[int, Any]]:
    """A curve's losses by step, for each method where one run holds several."""
    curve: dict[str, list[Any]] = record["curve"]
    steps = curve.get("step", [])
    methods = curve.get("method", [""] * len(steps))
    found: dict[str, dict[int, Any]] = {}
    for method, step, loss in zip(methods, steps, curve.get("loss", []), strict=False):
        found.setdefault(method, {})[step] = loss
    return found


def _start(record: Record) -> dict[str, Any]:
    return {
        f"{method} step {step}".strip(): loss
        for method, losses in _losses(record).items()
        for step, loss in losses.items()
        if step <= VERIFIED_STEPS
    }


def _pairs(spec: Spec, old: Record, new: Record) -> Iterator[tuple[str, Any, Any]]:
    for name in spec.untrained_measurements:
        yield name, old["measurements"][name], new["measurements"][name]
    was, now = _start(old), _start(new)
    for step in sorted(was.keys() & now.keys()):
        yield f"loss at {step}", was[step], now[step]
    if len(now) < min(len(was), 2):
        yield "curve length", len(was), len(now)


def compare(study: str, spec: Spec, old: Record, new: Record) -> Check:
    """Compare the starts of two records, and what they measured before training."""
    pairs = list(_pairs(spec, old, new))
    for name, was, now in pairs:
        same = was == now or (
            None not in (was, now) and math.isclose(was, now, rel_tol=spec.rtol, abs_tol=ATOL)
        )
        if not same:
            return Check("FAILED", f"{study}: {spec}: {name} is recorded as {was}, now {now}")
    return Check(
        "ok", f"{study}: {spec.verification_group}: {len(pairs)} numbers within {spec.rtol:g}"
    )


def compare_ends(run: Shipped, new: Record) -> Check:
    """The further a loss falls, the more it drifts: the factor is the fourth root of its fall."""
    fresh, widest = _losses(new), LEAST_FACTOR
    for method, losses in _losses(run.record).items():
        first, was = losses[min(losses)], losses[max(losses)]
        now = [None, *fresh.get(method, {}).values()][-1]
        factor = min(max((first / max(was, FLOOR)) ** 0.25, LEAST_FACTOR), MOST_FACTOR)
        if now is None or not 1 / factor <= max(now, FLOOR) / max(was, FLOOR) <= factor:
            what = f"the final loss of {method}" if method else "the final loss"
            return Check(
                "FAILED",
                f"{run.study}: {run.spec}: {what} is recorded as {was}, now {now}, which is not "
                f"within a factor of {factor:.2g}",
            )
        widest = max(widest, factor)
    return Check("ok", f"{run.study}: {run.method}: the end is within a factor of {widest:.2g}")


def _for_starts(runs: list[Shipped], context: Context, checks: list[Check]) -> list[Shipped]:
    """The cheapest repeatable run of each group in each study."""
    groups: dict[tuple[str, str], Shipped] = {}
    for run in sorted(runs, key=lambda run: (not run.spec.repeatable, run.spec.cost())):
        groups.setdefault((run.study, run.spec.verification_group), run)
    sample = []
    for (study, group), run in sorted(groups.items()):
        if not run.spec.repeatable:
            checks.append(Check("skipped", f"{study}: {group}: none of its runs repeats exactly"))
        elif reason := run.spec.shortened().unavailable(context):
            checks.append(Check("skipped", f"{study}: {group}: {reason}"))
        else:
            sample.append(run)
    return sample


def _has_an_end(run: Shipped) -> bool:
    """Whether the last loss means something. That of a curve which still jumps up is chance."""
    curves = _losses(run.record).values()
    if not run.spec.repeatable or any(None in losses.values() for losses in curves):
        return False
    last_steps = (pair for losses in curves for pair in pairwise([*losses.values()][-6:]))
    steady = all(after <= 2 * before for before, after in last_steps)
    return steady and any(max(losses) >= LEAST_STEPS for losses in curves)


def _for_ends(runs: list[Shipped], context: Context, checks: list[Check]) -> list[Shipped]:
    """The cheapest run of each method that this machine can make, while the time lasts."""
    groups: dict[str, Shipped] = {}
    for run in sorted(filter(_has_an_end, runs), key=lambda run: run.seconds):
        if run.method not in groups and not run.spec.unavailable(context):
            groups[run.method] = run
    sample: list[Shipped] = []
    for run in groups.values():
        if sum(chosen.seconds for chosen in sample) + run.seconds <= ENDING_SECONDS:
            sample.append(run)
        else:
            reason = f"its end would take another {run.seconds:.0f} seconds"
            checks.append(Check("skipped", f"{run.study}: {run.method}: {reason}"))
    return sample


def verify(names: Sequence[str], context: Context) -> list[Check]:
    checks: list[Check] = []
    runs = []
    for name in names:
        study = Study(name, {"scale": "book"})
        if absent := len(study.specs.keys() - study.shipped.keys()):
            checks.append(Check("FAILED", f"{name}: {absent} of the book's runs have no record"))
        recorded = (key for key in study.specs if key in study.shipped)
        runs += [Shipped(name, study.specs[key], study.shipped[key]) for key in recorded]
    starts, ends = _for_starts(runs, context, checks), _for_ends(runs, context, checks)

    records: list[Record] = []
    specs = {run.spec.shortened() for run in starts} | {run.spec for run in ends}
    sweep(list(specs), records.append, context)
    new = {record["key"]: record for record in records}
    checks += [compare(*run, new[run.spec.shortened().key]) for run in starts]
    return checks + [compare_ends(run, new[run.spec.key]) for run in ends]
