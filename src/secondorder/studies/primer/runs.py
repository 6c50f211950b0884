"""The primer's training run: ReLU networks of equal size and different depths."""

import functools
from dataclasses import replace

from pydantic.dataclasses import dataclass

from secondorder.data import bundled
from secondorder.models.dense import Stack, equal_size, perceptron, restart
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import training
from secondorder.studies.methods import revisions

PARAMETERS = 12_000
PIXELS = 14 * 14


@functools.lru_cache(maxsize=2)
def _model(depth: int) -> object:
    return perceptron(equal_size(PIXELS, 10, depth, PARAMETERS), "relu", 0)


@dataclass(frozen=True)
class DepthRun(Spec):
    """A plain ReLU network, trained by full-batch Adam on digits pooled to 14 × 14 pixels."""

    kind = "depth"

    depth: int
    seed: int
    budget: int

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions("adam")

    @property
    def rtol(self) -> float:
        return training.RTOL["float32"]

    def shortened(self) -> "DepthRun":
        return replace(self, budget=min(self.budget, training.VERIFIED_STEPS))

    def cost(self) -> float:
        stack = Stack((PIXELS, *[20] * self.depth, 10))
        return 0.5 + self.budget * training.gradient_seconds(stack, 5000, "float32")

    def run(self, context: Context) -> Outcome:
        import keras

        images, labels = bundled.digits()
        x = images.reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, PIXELS) / 255
        model: keras.Model = _model(self.depth)
        restart(model, "relu", self.seed)
        loss = training.cross_entropy()
        result = training.fit(model, x, labels, loss, "adam", max_iterations=self.budget, gtol=0)
        measured = {
            "loss": result.loss,
            "width": model.layers[0].units,
            "parameters": model.count_params(),
            "stop": result.stop.name,
        }
        return Outcome(measured, data_hash(images), training.thin(result.history, 16, "loss"))
