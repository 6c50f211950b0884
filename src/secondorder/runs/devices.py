"""Which devices a run can use."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from tqdm import tqdm

_PROBE = """
import json
from secondorder.runs import devices, quiet
quiet.import_quietly("keras")
print(json.dumps(devices.loaded_gpus()))
"""


def loaded_gpus() -> list[str]:
    """The name of each accelerator that Keras uses, if it is loaded in this process."""
    if not (keras := sys.modules.get("keras")):
        return []
    if keras.backend.backend() == "jax":
        return [gpu.device_kind for gpu in sys.modules["jax"].devices() if gpu.platform != "cpu"]
    config = sys.modules["tensorflow"].config
    details = map(config.experimental.get_device_details, config.get_visible_devices("GPU"))
    return [gpu.get("device_name", "GPU") for gpu in details]


def device() -> str:
    """Where this process computes."""
    return next(iter(loaded_gpus()), f"CPU {platform.machine()}")


def offered_gpus() -> list[str]:
    """The GPUs that the NVIDIA driver offers, as ``CUDA_VISIBLE_DEVICES`` would name them.

    CUDA reads that variable up to its first entry that names no device.
    """
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    numbers = [str(i) for i in range(sum(x.startswith("GPU ") for x in listing.splitlines()))]
    if (chosen := os.getenv("CUDA_VISIBLE_DEVICES")) is None:
        return numbers
    entries = (entry.strip() for entry in chosen.split(","))
    return list(takewhile(lambda e: e in numbers or e.startswith(("GPU-", "MIG-")), entries))


@functools.cache
def _probe(offered: tuple[str, ...]) -> list[str]:
    """Ask the framework in a process of its own, so that this one holds no GPU memory."""
    done = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    return [] if done.returncode else json.loads(done.stdout.splitlines()[-1])


@dataclass(frozen=True)
class Hardware:
    gpus: dict[str, str]  # the name of each usable GPU, by its entry in CUDA_VISIBLE_DEVICES
    unusable: bool = False  # the driver offers a GPU, and the framework finds none

    @classmethod
    def find(cls) -> "Hardware":
        offered = offered_gpus()
        names = _probe(tuple(offered)) if offered else []
        return cls(dict(zip(offered, names, strict=False)), bool(offered and not names))

    def line(self, workers: int | None = None) -> str:
        """One line that names the device and, where a GPU lies idle, how to get it."""
        used = Counter(list(self.gpus.values())[:workers])
        names = ", ".join(f"{n} × {name}" if n > 1 else name for name, n in used.items())
        text = f"Device: {names or f'CPU {platform.machine()}'}"
        text += f", with {workers} {'worker' if workers == 1 else 'workers'}." if workers else "."
        if self.unusable:
            text += (
                " The NVIDIA GPU lies idle, because Keras cannot use it. Install CUDA with `make "
                "book GPU=1` or as the manual's page on clusters says, and check the driver."
            )
        return text


def announce(line: str) -> None:
    """Print above any progress bar, on the terminal even under papermill."""
    tqdm.write(line, file=sys.__stderr__)
