"""Line searches, which choose the length of a step along a direction."""

from secondorder.optim.linesearch.brent import Brent
from secondorder.optim.linesearch.interface import LineSearch
from secondorder.optim.linesearch.wolfe import Wolfe

SEARCHES: dict[str, LineSearch] = {"wolfe": Wolfe(), "brent": Brent()}
