"""The function being minimised, and the graphs that are traced from it."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from secondorder.optim import ops
from secondorder.optim.objectives import cache
from secondorder.optim.objectives.cache import Graph
from secondorder.optim.ops import Tensor
from secondorder.optim.result import Stop

Parts: TypeAlias = Sequence[Tensor]
Nested: TypeAlias = Any  # a tensor or an array, or lists, tuples and dicts of them


def graph(function: Callable[..., Any], xla: bool = False, autograph: bool = False) -> Any:
    """``tf.function``. The partial keeps it from counting every loop's first trace as a retrace."""
    return tf.function(functools.partial(function), jit_compile=xla or None, autograph=autograph)


def trace(function: Callable[..., Any], data: Nested, *examples: Nested) -> Graph:
    """The graph of ``function(*examples, data)``. It takes the data as one flat list."""

    def flat(*arguments: Any) -> Any:
        return function(*arguments[:-1], tf.nest.pack_sequence_as(data, arguments[-1]))

    return graph(flat).get_concrete_function(*examples, tf.nest.flatten(data))


def bind(traced: Graph, data: Nested) -> Callable[..., Sequence[Tensor]]:
    """Call what ``trace`` returned on ``data``, without the checks that cost a small gradient."""
    call, fixed = traced.inference_fn.call_flat, [*tf.nest.flatten(data), *traced.captured_inputs]

    def bound(*arguments: Any) -> Sequence[Tensor]:
        return call(*(a if isinstance(a, tf.Tensor) else tf.constant(a) for a in arguments), *fixed)

    bound.traced = traced  # type: ignore[attr-defined]  # it owns the graph
    return bound


@dataclass(frozen=True)
class ParameterLayout:
    """How the parameter tensors lie in one flat vector."""

    shapes: tuple[tuple[int, ...], ...]

    @functools.cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def split(self, x: Tensor) -> list[Tensor]:
        pieces = zip(ops.split(x, self.sizes), self.shapes, strict=True)
        return [ops.reshape(piece, shape) for piece, shape in pieces]

    @staticmethod
    def join(parts: Parts) -> Tensor:
        return ops.concat([ops.reshape(part, [-1]) for part in parts])


class Objective(ABC):
    """A scalar loss of some parameter tensors. Each call of ``fit`` makes a new one.

    Its data is an argument of the graphs, so that they serve any data of the same shape.
    """

    backprop: Any = None  # the same loss in NumPy, where there is one
    rows = 1  # with the number of parameters, a measure of what a gradient costs

    def __init__(self, start: Parts, data: Nested = ()) -> None:
        self.layout = ParameterLayout(tuple(tuple(part.shape) for part in start))
        self.start = self.layout.join(start)
        self.dtype: str = self.start.dtype.name
        self.data = data
        self.built_anew = False  # whether this call had to trace a graph that was not cached

    @abstractmethod
    def value(self, parts: Parts, data: Nested) -> Tensor: ...

    @abstractmethod
    def publish(self, x: Tensor) -> Tensor:
        """Hand a flat point to the user, and return it in the shape that the user knows."""

    def value_and_gradient(self, parts: Parts, data: Nested) -> tuple[Tensor, list[Tensor]]:
        return differentiate(lambda: self.value(parts, data), parts)

    def diagnose(self, x: Tensor, first_loss: float, loss: float) -> Stop | None:
        """Explain a point at which the loss is flat, if the gradient test would misjudge it."""
        return None

    def flat_value(self, x: Tensor, data: Nested) -> tuple[Tensor]:
        return (self.value(self.layout.split(x), data),)

    def flat_gradient(self, x: Tensor, data: Nested) -> tuple[Tensor, Tensor]:
        loss, gradient = self.value_and_gradient(self.layout.split(x), data)
        return loss, self.layout.join(gradient)

    @property
    def is_random(self) -> bool:
        """Whether the loss differs from call to call. Finding out traces it, which checks it."""
        return not self.backprop and self._graphs["is random"]

    @property
    def has_kinks(self) -> bool:
        """Whether there are units of ReLU's kind, whose slopes jump."""
        return self.backprop.has_kinks if self.backprop else self._graphs["has kinks"]

    def prepare(self, in_python: bool) -> None:
        """``in_python``: the loop will only call ``on_arrays``, so ``backprop`` can serve."""
        self.backprop = self.backprop if in_python else None

    def on_arrays(self, name: str, *more: Any) -> Callable[..., Sequence[Any]]:
        """``flat_value``, ``flat_gradient`` or ``flat_probe``, as a function that gives arrays."""
        if self.backprop:
            return getattr(self.backprop, name)
        bound = self.bound(name, getattr(self, f"flat_{name}"), *more)
        return lambda *arguments: [tensor.numpy()[()] for tensor in bound(*arguments)]

    def check_graph(self, traced: Graph) -> None:  # noqa: B027
        """Raise if the traced loss is not what the user meant."""

    @functools.cached_property
    def _graphs(self) -> dict[Hashable, Any]:
        """What has been traced for this loss, in this call or in an earlier one."""
        traced = {"value": trace(self.flat_value, self.data, self.start)}
        self.check_graph(traced["value"])
        nodes = cache.nodes(traced["value"])
        if any(map(cache.has_custom_gradient, nodes)):
            traced["gradient"] = trace(self.flat_gradient, self.data, self.start)
        graphs = cache.lookup(b"".join(map(cache.fingerprint, traced.values())))
        self.built_anew |= not graphs
        graphs["is random"] = cache.is_random(nodes)
        graphs["has kinks"] = any("Relu" in node.op or "Selu" in node.op for node in nodes)
        for name, function in traced.items():
            if graphs.setdefault(name, function) is not function:
                cache.discard(function)
        return graphs

    def traced(self, name: Hashable, function: Callable[..., Any], *examples: Nested) -> Graph:
        """The graph of ``function(*examples, data)``, traced once for all equal objectives.

        ``name`` must hold every setting that the function reads beside the objective.
        """
        if name not in self._graphs:
            self._graphs[name] = trace(function, self.data, *examples)
            self.built_anew = True
        return self._graphs[name]

    def bound(self, name: Hashable, function: Callable[..., Any], *more: Any) -> Any:
        """``function(x, *more, data)`` as a fast function of ``x`` and ``more``."""
        return bind(self.traced(name, function, self.start, *more), self.data)

    @contextmanager
    def cached(self, name: Hashable, build: Callable[[], Any]) -> Iterator[Any]:
        """The loop that is cached for an identical loss, or a new one. One run has it at a time."""
        self.built_anew |= name not in self._graphs
        item = self._graphs.pop(name, None) or build()
        yield item
        self._graphs[name] = item


def differentiate(loss: Callable[[], Tensor], parts: Parts) -> tuple[Tensor, list[Tensor]]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(parts)
        value = loss()
    gradient = tape.gradient(value, parts)
    if all(g is None for g in gradient):
        raise ValueError(
            "The loss has no gradient: compute it from the variables with TensorFlow or Keras "
            "operations, and not with NumPy or predict()."
        )
    pairs = zip(gradient, parts, strict=True)
    return value, [tf.zeros_like(p) if g is None else tf.convert_to_tensor(g) for g, p in pairs]


class FunctionObjective(Objective):
    """A user's function of one tensor."""

    def __init__(self, function: Callable[[Tensor], Tensor], x0: np.ndarray) -> None:
        super().__init__([tf.constant(x0)])
        # AutoGraph lets the function branch on tensors with a plain `if`.
        self._function = graph(function, autograph=True)

    def value(self, parts: Parts, data: Nested) -> Tensor:
        loss = tf.convert_to_tensor(self._function(parts[0]))
        if loss.shape.rank is not None and loss.shape.num_elements() != 1:
            raise ValueError(f"f must return a scalar, got shape {tuple(loss.shape)}.")
        if loss.dtype != self.dtype:
            raise ValueError(f"f returns {loss.dtype.name} for a {self.dtype} x0; they must agree.")
        return tf.reshape(loss, [])

    def publish(self, x: Tensor) -> Tensor:
        return self.layout.split(x)[0]
