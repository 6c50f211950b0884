"""Keras' multi-head self-attention, rearranged for heads that have the full width."""

import math

import keras
from keras import ops

from secondorder.models import Tensor


class SelfAttention(keras.layers.Layer):
    """``MultiHeadAttention(heads, width)(x, x)`` on rows that come in groups of ``tokens``.

    The query and key maps multiply into one matrix, and so do the value and output maps. That
    halves the arithmetic, and every head can then attend to the rows themselves, untransposed.
    Only the first ``queries`` rows of each group get an output.
    """

    def __init__(
        self, heads: int, width: int, tokens: int, queries: int, dropout: keras.Layer
    ) -> None:
        super().__init__()
        self.heads, self.width, self.tokens, self.queries = heads, width, tokens, queries
        self.maps, self.dropout = keras.layers.MultiHeadAttention(heads, width), dropout

    def build(self, shape: tuple) -> None:
        grouped = None, self.tokens, self.width
        self.maps.build(grouped, grouped)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return None, self.width

    def call(self, rows: Tensor, training: bool = False) -> Tensor:
        d, maps = self.width, self.maps
        query, key, value = maps.query_dense, maps.key_dense, maps.value_dense
        keys, out = key.kernel / math.sqrt(d), maps.output_dense
        query_key = ops.reshape(ops.einsum("ihk,jhk->ihj", query.kernel, keys), (d, -1))
        # The keys' bias adds one number to all of a query's scores, so its gradient is zero.
        offset = ops.reshape(ops.einsum("hk,jhk->hj", query.bias, keys) + 0 * key.bias, (-1,))
        # Stored transposed, because XLA computes the gradient of a wide matrix faster.
        value_output = ops.reshape(ops.einsum("ihk,hkj->jhi", value.kernel, out.kernel), (d, -1))
        biases = ops.einsum("hk,hkj->hj", value.bias, out.kernel)

        x = ops.reshape(rows, (-1, self.tokens, d))
        queries = ops.matmul(ops.reshape(x[:, : self.queries], (-1, d)), query_key) + offset
        queries = ops.reshape(queries, (-1, self.queries * self.heads, d))
        weights = ops.softmax(ops.matmul(queries, ops.swapaxes(x, 1, 2)))
        weights = self.dropout(weights, training=training)
        attended = ops.reshape(ops.matmul(weights, x), (-1, self.heads * d))
        totals = ops.reshape(ops.sum(weights, -1), (-1, self.heads))  # 1, but for dropout
        return ops.einsum("ni,ji->nj", attended, value_output) + totals @ biases + out.bias
