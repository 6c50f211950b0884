"""The default test for convergence, which gives the same answer in any unit of the loss.

A gradient is small only next to something. Next to the first gradient is not enough: a network
whose targets are tiny loses five digits of its gradient just by shrinking its outputs. So the
gradient must also be small next to the loss that is left, or no loss must be left.
"""

from secondorder.optim import ops
from secondorder.optim.ops import Tensor

FALL = 1e-5  # of the gradient's largest entry since the start
FLAT = 1e-5
NEAR_ZERO = 1e-10  # or the precision's own resolution, where that is coarser


def is_settled(x: Tensor, loss: Tensor, gradient: Tensor, origin: Tensor, flat: float) -> Tensor:
    """Whether the loss is flat, or zero as far as ``x`` can express. ``origin`` is ``abs(x0)``.

    The first is the relative gradient of Dennis and Schnabel: doubling a variable, or adding 1 to a
    small one, would change the loss by less than the share ``flat``. The second says that rounding
    the variables changes the loss by all that is left of it.
    """
    resolution = max(float(ops.finfo(loss).eps), NEAR_ZERO)
    is_flat = ops.largest(gradient * ops.maximum(abs(x), 1)) <= flat * abs(loss)
    return is_flat | (abs(loss) <= resolution * ops.dot(abs(gradient), abs(x) + origin))


def stalled_at_a_minimum(x: Tensor, loss: Tensor, gradient: Tensor) -> bool:
    """A looser test for a stalled run, whose gradient cannot fall if it began at the minimum."""
    flat = max(FLAT, float(ops.finfo(loss).eps) ** 0.5)
    return bool(is_settled(x, loss, gradient, abs(x), flat))
