"""Linear regression under a limit on the rank."""

import numpy as np
import scipy.linalg


def low_rank_regression(
    x: np.ndarray, y: np.ndarray, rank: int, reduced_rank: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Factors ``into`` (orthonormal columns) and ``out``, with ``x @ into @ out`` close to ``y``.

    Their product is the minimum-norm regression matrix truncated by its own SVD or, with
    ``reduced_rank``, projected on the leading directions of its fitted values. Only the second
    minimises the squared error.
    """
    matrix = scipy.linalg.pinv(x) @ y
    if reduced_rank:
        directions = scipy.linalg.svd(x @ matrix, full_matrices=False)[2][:rank]
        matrix = matrix @ directions.T @ directions
    into, singular, out = scipy.linalg.svd(matrix, full_matrices=False)
    # LAPACK builds differ in the vectors' signs; fixing them makes the start portable.
    signs = np.where(into[np.abs(into).argmax(0), range(into.shape[1])] < 0, -1, 1)
    return (into * signs)[:, :rank], ((singular * signs)[:, None] * out)[:rank]


def rank_floor(y: np.ndarray, width: int) -> float:
    """The least MSE that a linear output with a bias can reach after ``width`` hidden units."""
    singular = scipy.linalg.svdvals(y - y.mean(0))
    return float((singular[width:] ** 2).sum() / y.size)
