"""How nbval compares a chapter's outputs with the stored ones.

Text must match exactly. A decimal number may differ by one unit in its last digit or by 1%, because
rounding differs between processors. Whole numbers must match, and stderr is ignored.
"""

import os
import re
import tempfile
from decimal import Decimal

import pytest
from nbval.plugin import IPyNbCell

NUMBER = re.compile(r"(\d[\d,]*\.\d+(?:e[+-]?\d+)?|\d+e[+-]?\d+|\d+(?=%))")
NOISE = Decimal("1e-12")


def close(stored, new):
    stored, new = (Decimal(text.replace(",", "")) for text in (stored, new))
    unit = Decimal(1).scaleb(max(stored.as_tuple().exponent, new.as_tuple().exponent))
    return abs(stored - new) <= max(unit, stored / 100, NOISE)


def same(stored, new):
    old, now = NUMBER.split(stored), NUMBER.split(new)
    return old[::2] == now[::2] and all(map(close, old[1::2], now[1::2]))


def texts(outputs):
    for output in outputs:
        if output.get("name") == "stdout":
            yield output, "text"
        for kind in ("text/plain", "text/html", "text/markdown"):
            if kind in output.get("data", {}):
                yield output["data"], kind


def pytest_configure(config):
    exact = IPyNbCell.compare_outputs

    def compare_outputs(self, test, ref, skip_compare=None):
        test, ref = ([o for o in outputs if o.get("name") != "stderr"] for outputs in (test, ref))
        for (new, key), (stored, stored_key) in zip(texts(test), texts(ref), strict=False):
            if same(stored[stored_key], new[key]):
                new[key] = stored[stored_key]
        return exact(self, test, ref, skip_compare)

    IPyNbCell.compare_outputs = compare_outputs
    # Every chapter trains from nothing.
    results = tempfile.TemporaryDirectory()
    config.add_cleanup(results.cleanup)
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv("SECONDORDER_RESULTS", results.name)
    os.environ.pop("SECONDORDER_DATA", None)
    # Tests already run side by side. With one core each, a chapter starts one worker, not several.
    if (worker := os.getenv("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(worker[2:]) % len(cores)]])
