"""One of Chapter 3's runs: a vision transformer on augmented images."""

import functools
from dataclasses import field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic.dataclasses import dataclass

from secondorder.data import images, layouts
from secondorder.data.downloads import DataError
from secondorder.models.transformer import Transformer, restart
from secondorder.runs.spec import Context, Outcome
from secondorder.studies.images import ImageRun
from secondorder.studies.learners import Batch, KerasLearner, scores
from secondorder.studies.training import cross_entropy

RATE, DECAY = 1e-3, 1e-4


@functools.lru_cache(maxsize=1)
def _own(folder: Path, fingerprint: str, side: int) -> images.ImageSet:
    index = layouts.own_folder(folder)
    if index.fingerprint(contents=True) != fingerprint:
        raise DataError(f"The pictures in {folder} changed since the sweep began. Start it again.")
    return images.streamed(index, side)


@dataclass(frozen=True, kw_only=True)
class TransformerRun(ImageRun):
    kind = "transformer"

    side: int
    patch: int
    width: int
    classes: int
    heads: int
    encoders: int
    fingerprint: str | None = None  # of a user's own pictures
    folder: Path | None = field(default=None, metadata={"in_key": False})
    rate: float | None = None
    start: Literal["older"] | None = None  # the starting weights of Keras 2.9, not today's
    class_token: bool | None = None
    dropout: float | None = None
    weight_decay: float | None = None  # as in Keras 3, which multiplies it by the rate

    def __post_init__(self) -> None:
        self.unset_defaults(rate=RATE, class_token=False, dropout=0, weight_decay=DECAY)

    @property
    def image_side(self) -> int:
        return self.side

    @property
    def network(self) -> Transformer:
        sizes = self.side, self.patch, self.width, images.channels(self.dataset), self.classes
        choices = bool(self.class_token), self.dropout or 0.0
        return Transformer(*sizes, self.heads, self.encoders, *choices)

    @property
    def q(self) -> float:
        return self.classes * self.examples / self.network.parameters

    @property
    def verification_group(self) -> str:
        choices = {"older start": self.start, "class token": self.class_token}
        return ", ".join([f"AdamW on {self.dataset}", *filter(choices.get, choices)])

    def cost(self) -> float:
        network = self.network
        attention = 2 * self.encoders * self.heads * network.tokens * self.width
        image = 6 * network.tokens * (network.encoder_parameters + attention) / 25e9
        if self.class_token:  # whose last encoder costs little
            image *= 1 - 0.92 / self.encoders
        image += 5e-8 * self.side**2
        from_files = self.dataset in (*layouts.LAYOUTS, "own")
        if from_files and not images.fit_in_memory(self.examples, self.side):
            image += 1e-3  # decoded anew in every epoch
        return 10 + 6 * self.encoders + image * self.examples * (self.epochs + 0.5)

    def load(self, context: Context) -> images.ImageSet:
        if self.folder and self.fingerprint:
            return _own(self.folder, self.fingerprint, self.side)
        return super().load(context)

    def prepare(self, context: Context) -> None:
        data = self.load(context)
        if self.folder:  # a broken picture should stop the sweep now, not each run in turn
            for split in (data.train, data.test):
                for _ in split.batches(self.batch):
                    pass

    def batches(self, epoch: int) -> list[Batch]:
        """Shuffled, and with a random view of each picture."""
        from secondorder.models.vision_layers import random_views

        rng = np.random.default_rng([self.seed, epoch])
        shuffled = self.split_up(rng.permutation(self.examples))
        return [(rows, random_views(len(rows), rng)) for rows in shuffled]

    def run(self, context: Context) -> Outcome:
        import keras

        from secondorder.models.vision_layers import View

        data = self.load(context)
        transformer = self.network.build(self.seed)
        restart(transformer, self.seed, older=bool(self.start))
        inputs = keras.Input(transformer.input_shape[1:]), keras.Input((3,))
        model = keras.Model(inputs, transformer(View()(*inputs)))
        optimizer = keras.optimizers.AdamW(
            self.rate or RATE, weight_decay=self.weight_decay or DECAY
        )
        model.compile(optimizer, cross_entropy(), jit_compile=True)
        centred = np.zeros((self.batch, 3), "float32")
        learner = KerasLearner(model, data.train, centred)

        def measure() -> dict[str, Any]:
            splits = data.train, data.test
            train, test = (scores(learner.logits(s, self.batch), s.labels) for s in splits)
            names = "train_loss", "train_accuracy", "test_loss", "test_accuracy"
            return dict(zip(names, (*train, *test), strict=True)) | {"q": self.q}

        return self.train(learner, measure, self.fingerprint or data.hash, context)
