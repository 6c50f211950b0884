"""Time rivals in turns, and print a figure beside its target."""

import statistics
import time
from collections.abc import Callable


def in_turns(*rivals: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each rival's median CPU seconds, after a first call that may compile."""
    seconds: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for rival, times in zip(rivals, seconds, strict=True):
            start = time.process_time()
            rival()
            times.append(time.process_time() - start)
    return [statistics.median(times[1:]) for times in seconds]


def at_least(label: str, value: float, target: float) -> bool:
    return _report(label, value, f"≥ {target:g}", value >= target)


def at_most(label: str, value: float, target: float) -> bool:
    return _report(label, value, f"≤ {target:g}", value <= target)


def _report(label: str, value: float, target: str, met: bool) -> bool:
    print(f"{'met ' if met else 'MISS'}  {label}: {value:.2f} (target {target})", flush=True)
    return met
