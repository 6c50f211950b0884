import io
import sys
import time

from toy import Square

from secondorder.runs.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_clock_moves_during_a_long_run(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "__stderr__", terminal)
    specs = [Square(0), Square(1)]
    with progress(specs) as advance:
        deadline = time.monotonic() + 30
        while terminal.getvalue().count("0/2 runs") < 3:
            assert time.monotonic() < deadline, "the bar is not redrawn"
            time.sleep(0.05)
        assert "| 00:00<" not in terminal.getvalue().split("\r")[-1]
        advance(specs[0])
    assert "1/2 runs  50%" in terminal.getvalue().split("\r")[-1]
