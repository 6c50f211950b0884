"""Small equations and functions whose true solutions are known, for networks in float64."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from types import ModuleType

import numpy as np

from secondorder.models import Tensor
from secondorder.studies.beyond.problem import Problem
from secondorder.studies.beyond.tasks import tanh_network

VISCOSITY = 0.01 / np.pi


class Smooth(StrEnum):
    BURGERS = "burgers"
    # No setting of the package was chosen on these four.
    HELMHOLTZ = "helmholtz"
    REACTION = "reaction"
    FRANKE = "franke"
    FRIEDMAN = "friedman"


def burgers(points: np.ndarray) -> np.ndarray:
    """The solution at rows of (x, t): Cole and Hopf's integrals, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angle = np.pi * (points[:, :1] - np.sqrt(4 * VISCOSITY * points[:, 1:]) * nodes)
    kernel = weights * np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY))
    return -(kernel * np.sin(angle)).sum(1) / kernel.sum(1)


def _burgers_conditions(library: ModuleType, points: Tensor, output: Tensor) -> Tensor:
    x, t = points[..., 0], points[..., 1]
    return t * (1 - x**2) * output - library.sin(np.pi * x)


def _standing_wave(points: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * points[:, 0]) * np.sin(2 * np.pi * points[:, 1])


def _damped_wave(points: np.ndarray, phase: float = 0) -> np.ndarray:
    x, t = points.T
    return np.exp(-t) * np.sin(2 * np.pi * x + 3 * t + phase)


def _franke(points: np.ndarray) -> np.ndarray:
    x, y = 4.5 * (points.T + 1)
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def _friedman(points: np.ndarray) -> np.ndarray:
    a, b, c, d, e = (points.T + 1) / 2
    return np.sin(np.pi * a * b) + 2 * (c - 0.5) ** 2 + d + e / 2


def points(name: Smooth, rng: np.random.Generator, count: int) -> np.ndarray:
    """Random points of a problem's domain. Time runs from 0 to 1, and all else from -1 to 1."""
    if name in (Smooth.BURGERS, Smooth.REACTION):
        return rng.uniform([-1, 0], 1, (count, 2))
    return rng.uniform(-1, 1, (count, 5 if name == Smooth.FRIEDMAN else 2))


def _lines(*ends: tuple[tuple[int, int], tuple[int, int]]) -> np.ndarray:
    return np.vstack([np.linspace(start, stop, 40) for start, stop in ends])


def problem(name: Smooth, seed: int) -> Problem:
    """Each network has three hidden layers: of 20 units for an equation, and of 16 for a fit."""
    count = 2000 if name in (Smooth.BURGERS, Smooth.FRIEDMAN) else 1000
    x = points(name, np.random.default_rng(seed), count)
    fits: dict[Smooth, Callable[..., Tensor]] = {Smooth.FRANKE: _franke, Smooth.FRIEDMAN: _friedman}
    build = partial(tanh_network, seed, x.shape[1], *[16 if name in fits else 20] * 3)
    if name in fits:
        return Problem(build, x, fits[name](x)[:, None], exact=fits[name])
    if name == Smooth.BURGERS:
        # With evenly spread points, so few lie in the front that every method misplaces it.
        x[:, 0] *= abs(x[:, 0])
        return Problem(
            build,
            x,
            np.zeros((count, 1)),
            lambda u, d: d(1) + u * d(0) - VISCOSITY * d(0, 0),
            exact=burgers,
            solution=_burgers_conditions,
        )
    if name == Smooth.HELMHOLTZ:
        sources = (1 - 5 * np.pi**2) * _standing_wave(x)[:, None]
        edge = _lines(*[((a, a), (b, -b)) for a in (-1, 1) for b in (-1, 1)])
        return Problem(build, x, sources, lambda u, d: d(0, 0) + d(1, 1) + u, edge, _standing_wave)
    wave = _damped_wave(x)
    sources = (3 * _damped_wave(x, np.pi / 2) + (0.4 * np.pi**2 - 2) * wave + wave**3)[:, None]
    edge = _lines(((-1, 0), (1, 0)), ((-1, 0), (-1, 1)), ((1, 0), (1, 1)))
    return Problem(
        build, x, sources, lambda u, d: d(1) - 0.1 * d(0, 0) + u**3 - u, edge, _damped_wave
    )
