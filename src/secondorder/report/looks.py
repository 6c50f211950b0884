"""One name, colour, line and marker for each method, in every table and figure of the book."""

import colorsys
from collections.abc import Iterable

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#8C8C8C", "#000000"

# A peer shares the colour of the method that it implements, and differs in its dashes.
LOOKS = {
    "start": ("start", BLACK, "-", "x"),
    "sgd": ("SGD", GREY, "-", "v"),
    "adadelta": ("Adadelta", SKY, "-", "^"),
    "rmsprop": ("RMSprop", ORANGE, "-", "s"),
    "adam": ("Adam", PURPLE, "-", "P"),
    "minibatch-adam": ("mini-batch Adam", PURPLE, "--", "X"),
    "cg": ("CG", BLUE, "-", "o"),
    "cg-brent": ("CG with Brent", BLACK, "-", "h"),
    "scipy-cg": ("SciPy CG", BLUE, "--", "o"),
    "pcg": ("PCG", VERMILION, "-", "D"),
    "plbfgs": ("PLBFGS", "#8C510A", "-", "d"),
    "ssbroyden": ("SSBroyden", "#542788", "-", ">"),
    "adam-ssbroyden": ("Adam, then SSBroyden", PURPLE, "--", ">"),
    "adam-lbfgs": ("Adam, then L-BFGS-B", GREEN, "-.", "*"),
    "auto": ("our default", VERMILION, "-", "o"),
    "kfac": ("K-FAC", VERMILION, ":", "D"),
    "levenberg-marquardt": ("Levenberg–Marquardt", BLACK, "--", "p"),
    "lbfgs": ("L-BFGS", GREEN, "-", "*"),
    "scipy-lbfgs": ("SciPy L-BFGS-B", GREEN, "--", "*"),
    "optax-lbfgs": ("optax L-BFGS", GREEN, ":", "*"),
}
NAMES = {method: style[0] for method, style in LOOKS.items()}

# For seaborn's ``palette``: a method's colour, under its name in a spec and its name in a legend.
PALETTE = {name: look[1] for method, look in LOOKS.items() for name in (method, look[0])}


def add(methods: Iterable[str]) -> None:
    """Give each method that has no look yet its own name and a colour that no other has."""
    for method in methods:
        if method not in LOOKS:
            # Steps of the golden ratio round the colour wheel keep successive hues far apart.
            rgb = colorsys.hls_to_rgb(0.618034 * len(LOOKS) % 1, 0.35, 0.8)
            color = "#" + bytes(round(255 * share) for share in rgb).hex()
            LOOKS[method] = (method, color, "-", "o")
            NAMES[method], PALETTE[method] = method, color
