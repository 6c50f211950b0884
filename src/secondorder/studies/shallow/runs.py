"""One of Chapter 5's runs: a residual network on MNIST or CIFAR-10."""

import functools
import importlib.util
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic.dataclasses import dataclass

from secondorder.data import images
from secondorder.models.residual import CLASSES, SIDE, Layout, Residual, ResidualActivation
from secondorder.runs.devices import device
from secondorder.runs.spec import Context, Outcome
from secondorder.studies import training
from secondorder.studies.images import ImageRun
from secondorder.studies.learners import EngineLearner, KerasLearner, Learner, scores
from secondorder.studies.methods import Method, revisions
from secondorder.studies.training import cross_entropy


def _keras_learner(network: Residual, rate: float, train: images.Images) -> KerasLearner:
    import keras

    model = network.build(spectral=network.kernel > 2)
    model.compile(keras.optimizers.RMSprop(rate), cross_entropy(), jit_compile=True)
    return KerasLearner(model, train)


@dataclass(frozen=True, kw_only=True)
class ResidualRun(ImageRun):
    kind = "residual"

    layout: Layout
    depth: int
    filters: int
    kernel: int
    activation: ResidualActivation
    rate: float | None  # RMSprop's
    # CG spends one full-batch gradient for each epoch.
    method: Literal[Method.RMSPROP, Method.CG] = Method.RMSPROP
    side: int | None = None  # of the images, which are scaled down to it
    coupling: float | None = None  # such a run also measures what the parallel layout drops

    def __post_init__(self) -> None:
        self.unset_defaults(side=SIDE)

    @property
    def image_side(self) -> int:
        return self.side or SIDE

    @property
    def network(self) -> Residual:
        shape = self.layout, self.depth, self.filters, self.kernel
        pictures = images.channels(self.dataset), self.image_side
        return Residual(*shape, self.activation, *pictures, self.coupling or 1.0)

    @property
    def q(self) -> float:
        return CLASSES * self.examples / self.network.parameters

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions(self.method)

    @property
    def verification_group(self) -> str:
        return f"{self.method}, {self.layout}, {self.dataset}"

    def shortened(self) -> Self:
        """On MNIST's black background ReLU starts on its kink, so rounding tilts the first
        gradient. CG's second search turns that into a loss that differs by several percent."""
        if (self.method, self.dataset) == ("cg", "mnist"):
            return replace(self, max_steps=1)
        return super().shortened()

    def cost(self) -> float:
        layer = 5.0 * self.filters  # microseconds for an image, on the engine
        linked = 0 if self.layout == Layout.PARALLEL else self.depth - 1
        image = (self.depth + 1) * layer + linked * (0.35 * self.filters**2 + self.filters)
        passes = self.examples * self.epochs + (self.examples + self.test_examples) / 3
        return 5 + 1e-6 * image * passes

    def prepare(self, context: Context) -> None:
        if self.method == "cg" and not importlib.util.find_spec("tensorflow"):
            raise RuntimeError("The CG runs need TensorFlow. Leave them out with -p parts.")
        super().prepare(context)

    @property
    def data_requirements(self) -> object:
        return super().data_requirements, self.method, self.side

    def learner(self, train: images.Images, context: Context) -> Learner:
        """The network at its starting weights: on the engine where that serves, or in Keras."""
        network, rate = self.network, self.rate or 0.0
        if self.method == "rmsprop" and device().startswith("CPU"):
            from secondorder.models.engine.training import FourierEngine, serves

            if serves(network):
                engine = FourierEngine(network, rate, context.threads)
                engine.weights.set(network.start(self.seed))
                return EngineLearner(engine, train)
        learner = _keras_learner(network, rate, train)
        learner.model.set_weights(network.start(self.seed))
        return learner

    def _measure(self, learner: Learner, data: images.ImageSet, context: Context) -> dict[str, Any]:
        train, test = (learner.logits(split, self.batch) for split in (data.train, data.test))
        found = {"q": self.q}
        found["train_loss"], found["train_accuracy"] = scores(train, data.train.labels)
        found["val_loss"], found["val_accuracy"] = scores(test, data.test.labels)
        if self.coupling:
            parallel = replace(self, layout=Layout.PARALLEL, coupling=None)
            rewired = parallel.learner(data.train, context)
            rewired.set_state(learner.get_state())
            truncated = rewired.logits(data.test, self.batch)
            found["truncated_loss"], found["truncated_accuracy"] = scores(
                truncated, data.test.labels
            )
            # Adding one number to all of an image's logits changes nothing, so their spread counts.
            found["dropped"] = np.sqrt((test - truncated).var(1).sum() / test.var(1).sum())
        return found

    def run(self, context: Context) -> Outcome:
        data = self.load(context)
        learner = self.learner(data.train, context)
        measure = functools.partial(self._measure, learner, data, context)
        if self.method == "rmsprop":
            return self.train(learner, measure, data.hash, context)
        assert isinstance(learner, KerasLearner)
        result = training.fit(
            learner.model,
            *next(data.train.batches(self.examples)),
            cross_entropy(),
            self.method,
            max_gradients=self.epochs,
            max_iterations=self.max_steps,
            gtol=0,
            chunk_size=self.batch,
        )
        measured = measure() | {"parameters": self.network.parameters, "stop": result.stop.name}
        return Outcome(measured, data.hash, training.thin(result.history, 24, "gradients", "loss"))
