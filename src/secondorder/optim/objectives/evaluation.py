"""The validation loss and the compiled metrics, as ``model.evaluate`` would report them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from secondorder.optim.objectives.arrays import Examples
from secondorder.optim.objectives.function import bind, trace
from secondorder.optim.objectives.supervised import Data, ModelObjective
from secondorder.optim.ops import Tensor

Evaluate: TypeAlias = Callable[[Tensor], dict[str, Any]]


def evaluator(objective: ModelObjective, validation: Examples | None) -> Evaluate | None:
    """A function from a point to its logs, or None if there is nothing to log but the loss."""
    metrics = getattr(objective.model, "_compile_metrics", None)
    if metrics is not None and not (metrics._user_metrics or metrics._user_weighted_metrics):
        metrics = None
    sets = {"": objective.data} | ({"val_": objective.convert(validation)} if validation else {})
    if metrics is None:
        if validation is None:
            return None
        if objective.backprop and (plain := objective.recognise(validation)):
            return lambda x: {"val_loss": float(plain.value(x)[0])}

    def logs(x: Tensor, sets: dict[str, Data]) -> dict[str, Tensor]:
        parts, frozen = objective.layout.split(x), objective.measure(x, sets[""])
        found: dict[str, Tensor] = {}
        for prefix in list(sets)[metrics is None :]:
            if metrics is not None:
                metrics.reset_state()
            loss = objective.evaluate(parts, sets[prefix]._replace(frozen=frozen), metrics)
            scores = {} if metrics is None else metrics.result()
            found |= {prefix + name: value for name, value in {"loss": loss, **scores}.items()}
        found.pop("loss", None)  # the run has its own, in training mode
        return found

    traced = trace(logs, sets, objective.start)
    function, names = bind(traced, sets), traced.structured_outputs
    return lambda x: tf.nest.pack_sequence_as(names, [t.numpy().tolist() for t in function(x)])
