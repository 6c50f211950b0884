"""A study whose runs need no TensorFlow. As a script, it is the command with that study added."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import psutil
import threadpoolctl
from pydantic.dataclasses import dataclass

from secondorder.runs.spec import Outcome, Spec
from secondorder.studies import parameters as p


@dataclass(frozen=True)
class Square(Spec):
    kind = "square"
    imports = ()

    number: int
    fault: str | None = None

    def cost(self):
        return 5

    def run(self, context):
        if log := os.getenv("TOY_LOG"):
            with Path(log).open("a") as file:
                print(self.number, os.getpid(), file=file)
        time.sleep(float(os.getenv("TOY_SECONDS", 0)))
        if self.fault == "raise":
            raise ZeroDivisionError("planted")
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "diverge":
            return Outcome({"square": float("nan"), "stop": "DIVERGED"}, "")
        return Outcome({"square": self.number**2}, "")


@dataclass(frozen=True)
class Environment(Spec):
    """Reads a variable in the process that runs it."""

    kind = "environment"
    imports = ()

    number: int
    name: str

    def cost(self):
        return 5

    def run(self, context):
        time.sleep(0.2)
        return Outcome(
            {"process": os.getpid(), "value": os.getenv(self.name), "threads": context.threads}, ""
        )


def worker_state(dask_worker):
    """What a sweep must leave as it was on a worker of a shared cluster."""
    children = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
    return {
        "process": os.getpid(),
        "plugins": list(dask_worker.plugins),
        "environment": dict(os.environ),
        "threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "runs": [child.pid for child in children if "popen_loky" in str(child.cmdline())],
    }


class Parameters(p.Parameters):
    count: p.Whole = 12
    fault: Annotated[str, p.one_of("raise", "crash", "diverge")] | None = None


def grid(given):
    return {"all": [Square(n, given.fault if n == 3 else None) for n in range(given.count)]}


if __name__ == "__main__":
    import toy

    from secondorder import cli
    from secondorder.studies import study

    study.STUDIES += ("toy",)
    sys.modules["secondorder.studies.toy.grid"] = toy
    cli.app()
