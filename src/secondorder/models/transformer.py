"""Chapter 3's vision transformer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Transformer:
    """Pre-norm encoders in which every head, and the feed-forward part, has the full width.

    The classifier reads the mean of all tokens or, with ``class_token``, one extra token that
    starts from its position alone. ``dropout`` acts on the attention weights and after each layer
    of the feed-forward part.
    """

    side: int
    patch: int
    width: int
    channels: int
    classes: int
    heads: int
    encoders: int
    class_token: bool = False
    dropout: float = 0.0

    @property
    def tokens(self) -> int:
        return (self.side // self.patch) ** 2 + self.class_token

    @property
    def encoder_parameters(self) -> int:
        d = self.width
        return self.encoders * (self.heads * (4 * d * d + 3 * d) + 2 * d * d + 7 * d)

    @property
    def parameters(self) -> int:
        embedding = (self.patch**2 * self.channels + 1 + self.tokens) * self.width
        head = 2 * self.width + (self.width + 1) * self.classes
        return embedding + self.encoder_parameters + head

    def build(self, seed: int = 0) -> keras.Model:
        """The model from pixels in [0, 1] to logits. ``seed`` is that of the dropout."""
        import keras
        from keras import layers, ops

        from secondorder.models.self_attention import SelfAttention
        from secondorder.models.vision_layers import Positions

        rng = np.random.default_rng(seed)

        def dropout() -> keras.Layer:
            return layers.Dropout(self.dropout, seed=int(rng.integers(2**31)))

        d, across = self.width, self.side // self.patch
        images = keras.Input((self.side, self.side, self.channels))
        z = layers.Reshape((across, self.patch, across, -1))(images)
        z = layers.Reshape((across**2, -1))(layers.Permute((1, 3, 2, 4))(z))
        z = Positions()(layers.ZeroPadding1D((int(self.class_token), 0))(layers.Dense(d)(z)))
        z, kept = ops.reshape(z, (-1, d)), self.tokens  # plain matrices are faster
        for remaining in range(self.encoders, 0, -1):
            normed = layers.LayerNormalization(epsilon=1e-6)(z)
            if self.class_token and remaining == 1:  # Nothing reads the other tokens any more.
                z, kept = ops.reshape(z, (-1, self.tokens, d))[:, 0], 1
            z = z + SelfAttention(self.heads, d, self.tokens, kept, dropout())(normed)
            normed = layers.LayerNormalization(epsilon=1e-6)(z)
            z = z + dropout()(layers.Dense(d)(dropout()(layers.Dense(d, "gelu")(normed))))
        z = ops.reshape(layers.LayerNormalization(epsilon=1e-6)(z), (-1, kept, d))
        z = layers.GlobalAveragePooling1D()(z)
        return keras.Model(images, layers.Dense(self.classes)(z))


def restart(model: keras.Model, seed: int, older: bool = False) -> None:
    """Draw Glorot kernels and small positions from ``seed``.

    Keras seeds its own draws from Python's global generator, which a worker's other threads use.
    ``older`` scales them as Keras 2.9 did. It took the three axes of an attention kernel for those
    of a convolution, which makes the queries, keys and values smaller.
    """
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        shape = tuple(weight.shape)
        if len(shape) > 1:
            inputs = math.prod(shape[:-1]) if "attention_output" in weight.path else shape[0]
            fans = inputs + math.prod(shape) / inputs
            if older:
                fans = math.prod(shape[:-2]) * sum(shape[-2:])
            limit = {"kernel": math.sqrt(6 / fans), "positions": 0.05, "bias": 0.0}[weight.name]
            weight.assign(rng.uniform(-limit, limit, shape))
