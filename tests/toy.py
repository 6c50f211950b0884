"""A study whose runs need no TensorFlow. As a script, it is the command with that study added."""

import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from secondorder.runs.spec import Outcome, Spec
from secondorder.studies import parameters as p


@dataclass(frozen=True)
class Square(Spec):
    kind = "square"
    imports = ()

    number: int
    fault: str | None = None

    def cost(self):
        return float(os.getenv("TOY_COST", 5))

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
class Parameters(p.Parameters):
    count: int = p.parameter(p.whole(1), 12)
    fault: str | None = p.parameter(p.one_of("raise", "crash", "diverge"))


def grid(given):
    return {"all": [Square(n, given.fault if n == 3 else None) for n in range(given.count)]}


if __name__ == "__main__":
    import toy

    from secondorder import cli
    from secondorder.studies import study

    study.STUDIES += ("toy",)
    sys.modules["secondorder.studies.toy"] = toy
    cli.app()
