"""How nbval compares a chapter's outputs with the stored ones.

Text and whole numbers must match, in prose, in tables and in the data behind each figure. Rounding
differs between processors, so a decimal number may differ by 1%, or by one unit in its last digit
if it shows at least two. Only stderr and what a chapter marks as `unchecked` are ignored.
"""

import os
import re
import tempfile
from decimal import Decimal
from itertools import zip_longest

import pytest
from nbval.plugin import IPyNbCell

NUMBER = re.compile(r"(-?(?:\d[\d,]*\.\d+(?:e[+-]?\d+)?|\b\d+e[+-]?\d+\b|\d+(?=%)))")
UNCHECKED = re.compile("\N{WORD JOINER}.*?\N{WORD JOINER}", re.DOTALL)
NOISE = Decimal("1e-12")
PICTURES = ("image/png", "application/vnd.vegalite.v5+json")


def close(stored, new):
    stored, new = (Decimal(text.replace(",", "")) for text in (stored, new))
    unit = Decimal(1).scaleb(max(stored.as_tuple().exponent, new.as_tuple().exponent))
    size = max(abs(stored), abs(new))
    return abs(stored - new) <= max(min(unit, size / 10), size / 100, NOISE)


def same(stored, new):
    old, now = (NUMBER.split(UNCHECKED.sub("…", text)) for text in (stored, new))
    return old[::2] == now[::2] and all(map(close, old[1::2], now[1::2]))


def texts(outputs):
    for output in outputs:
        if output.get("name") == "stdout":
            yield output, "text"
        for kind in ("text/plain", "text/html", "text/markdown", "text/csv"):
            if kind in output.get("data", {}):
                yield output["data"], kind


def pytest_configure(config):
    exact = IPyNbCell.compare_outputs

    def compare_outputs(self, test, ref, skip_compare=None):
        test, ref = ([o for o in outputs if o.get("name") != "stderr"] for outputs in (test, ref))
        for (new, key), (stored, stored_key) in zip(texts(test), texts(ref), strict=False):
            if same(stored[stored_key], new[key]):
                new[key] = stored[stored_key]
            elif key == stored_key == "text/csv":  # report the rows that differ, not all of them
                rows = zip_longest(stored[key].split("\n"), new[key].split("\n"), fillvalue="")
                header, *rows = rows
                pairs = [header, *(pair for pair in rows if not same(*pair))][:10]
                stored[key], new[key] = map("\n".join, zip(*pairs, strict=True))
        return exact(self, test, ref, (*self.parent.skip_compare, *PICTURES))

    IPyNbCell.compare_outputs = compare_outputs
    # Every chapter trains from nothing.
    results = tempfile.TemporaryDirectory()
    config.add_cleanup(results.cleanup)
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv("SECONDORDER_RESULTS", results.name)
    os.environ.pop("SECONDORDER_DATA", None)
    # Tests already run side by side. With one core each, a chapter starts no workers.
    if (worker := os.getenv("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(worker[2:]) % len(cores)]])
