"""One of Chapter 5's runs: a residual network on MNIST or CIFAR-10."""

import functools
import importlib.util
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic.dataclasses import dataclass

from secondorder.data import images
from secondorder.models.residual import CLASSES, SIDE, Activation, Layout, Residual
from secondorder.runs.devices import device
from secondorder.runs.spec import Context, Outcome
from secondorder.studies import training
from secondorder.studies.images import ImageRun, evaluate
from secondorder.studies.methods import Method, revisions
from secondorder.studies.training import cross_entropy


@functools.lru_cache(maxsize=1)
def _model(network: Residual) -> Any:
    """Successive runs of one network share a model, and with it the compiled loops."""
    import keras

    model = network.build(spectral=device().startswith("CPU"))
    model.compile(keras.optimizers.RMSprop(), cross_entropy(), jit_compile=True)
    return model


@dataclass(frozen=True, kw_only=True)
class ResidualRun(ImageRun):
    kind = "residual"

    layout: Layout
    depth: int
    filters: int
    kernel: int
    activation: Activation
    rate: float | None  # RMSprop's
    # CG spends one full-batch gradient for each epoch.
    method: Literal[Method.RMSPROP, Method.CG] = Method.RMSPROP
    side: int | None = None  # of a scale model's images

    def __post_init__(self) -> None:
        self.unset_defaults(side=SIDE)

    @property
    def image_side(self) -> int:
        return self.side or SIDE

    @property
    def network(self) -> Residual:
        shape = self.layout, self.depth, self.filters, self.kernel
        return Residual(*shape, self.activation, images.channels(self.dataset), self.image_side)

    @property
    def q(self) -> float:
        return CLASSES * self.examples / self.network.parameters

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions(self.method)

    @property
    def verification_group(self) -> str:
        return f"{self.method}, {self.layout}, {self.dataset}" + ", scale model" * bool(self.side)

    def shortened(self) -> Self:
        """On MNIST's black background ReLU starts on its kink, so rounding tilts the first
        gradient. CG's second search turns that into a loss that differs by several percent."""
        if (self.method, self.dataset) == ("cg", "mnist"):
            return replace(self, max_steps=1)
        return super().shortened()

    def cost(self) -> float:
        layer = 1e-6 * (15 if self.filters == 1 else 40 * self.filters + 0.6 * self.filters**2)
        if self.layout == Layout.PARALLEL:  # wide branches see the image through a folded kernel
            layer *= 0.8 if self.filters <= 4 else 0.35
        image = (self.depth * layer + 2e-5 * self.filters) * (self.image_side / SIDE) ** 2
        passes = self.examples * self.epochs + (self.examples + self.test_examples) / 3
        return 4 + 0.5 * self.depth + image * passes

    def prepare(self, context: Context) -> None:
        if self.method == "cg" and not importlib.util.find_spec("tensorflow"):
            raise RuntimeError("The CG runs need TensorFlow. Leave them out with -p parts.")
        super().prepare(context)

    @property
    def data_requirements(self) -> object:
        return super().data_requirements, self.method, self.side

    def run(self, context: Context) -> Outcome:
        data, model = self.load(context), _model(self.network)
        model.set_weights(self.network.start(self.seed))
        for variable in model.optimizer.variables:
            variable.assign(np.zeros(variable.shape))
        model.optimizer.learning_rate = self.rate or 0.0

        def measure() -> dict[str, Any]:
            train, test = (evaluate(model, s, self.batch) for s in (data.train, data.test))
            names = "train_loss", "train_accuracy", "val_loss", "val_accuracy"
            return dict(zip(names, (*train, *test), strict=True)) | {"q": self.q}

        if self.method == "rmsprop":
            return self.train(model, data.train, measure, data.hash, context)
        result = training.fit(
            model,
            *next(data.train.batches(self.examples)),
            cross_entropy(),
            self.method,
            max_gradients=self.epochs,
            max_iterations=self.max_steps,
            gtol=0,
            chunk_size=self.batch,
        )
        measured = measure() | {"parameters": model.count_params(), "stop": result.stop.name}
        return Outcome(measured, data.hash, training.thin(result.history, 24, "gradients", "loss"))
