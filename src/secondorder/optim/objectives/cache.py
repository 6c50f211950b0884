"""Reuse of traced and compiled functions between calls.

A graph freezes every Python value that it read, and nobody can list what a function reads. So the
loss is traced on every call, and earlier work is reused only if that graph is the same, constants
included. Names do not count, so fresh models of one architecture share their functions.
"""

import hashlib
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

Graph: TypeAlias = tf.types.experimental.ConcreteFunction
Node: TypeAlias = tf.compat.v1.NodeDef
GRAPHS_KEPT = 8
# Attributes that only hold names. The second names a gradient: see `has_custom_gradient`.
_NAMES = ("_user_specified_name", "_gradient_op_type", "_class")

_graphs: dict[bytes, dict[Hashable, Any]] = {}


def lookup(key: bytes) -> dict[Hashable, Any]:
    """The graphs and loops of the loss with this fingerprint. The least recently used loss goes."""
    _graphs[key] = found = _graphs.pop(key, {})
    for old in list(_graphs)[:-GRAPHS_KEPT]:
        del _graphs[old]
    return found


def clear() -> None:
    """Forget every graph, so that the next call is a first one."""
    _graphs.clear()


def nodes(function: Graph) -> list[Node]:
    """The operations of a concrete function, and of those that it calls."""
    definition = function.graph.as_graph_def()
    return [*definition.node, *(n for f in definition.library.function for n in f.node_def)]


def has_custom_gradient(node: Node) -> bool:
    """Such a gradient is Python code that the forward graph does not show."""
    name = "_gradient_op_type"
    return name in node.attr and node.attr[name].s.startswith(b"CustomGradient")


def discard(function: Graph) -> None:
    """Let a graph go that will never run. TensorFlow lists each custom gradient for good.

    Its own float64 tanh has one. The list has no public name, and a test of the memory covers it.
    """
    from tensorflow.python.framework.ops import gradient_registry

    for node in filter(has_custom_gradient, function.graph.as_graph_def().node):
        gradient_registry._registry.pop(node.attr["_gradient_op_type"].s.decode(), None)


def is_random(nodes: list[Node]) -> bool:
    """Whether a graph draws new numbers at each call, from TensorFlow's state or from a seed's."""
    names = " ".join({node.op for node in nodes})
    stateful = re.search(r"\b(Random|Rng|Multinomial|(Parameterized)?TruncatedNormal)", names)
    seeded = re.search(r"Stateless(?!If|While|Case)", names) and "Assign" in names
    return bool(stateful or seeded)


def fingerprint(function: Graph, own: Sequence[tf.Variable] = ()) -> bytes:
    """A digest of what a concrete function computes.

    A captured tensor counts by its value and a variable by its identity, unless it is one of
    ``own``, which count by their position.
    """
    graph = function.graph
    definition = graph.as_graph_def()
    library = {f.signature.name: f for f in definition.library.function}
    digest = hashlib.sha256()

    def add(*items: object) -> None:
        digest.update(repr(items).encode())

    def add_nodes(nodes: Sequence[Node], arguments: list[str], ends: Iterable[str]) -> None:
        number = {name: i for i, name in enumerate([*arguments, *(node.name for node in nodes)])}

        def edges(texts: Iterable[str]) -> list[object]:
            split = [text.partition(":") for text in texts]
            after = sorted(number[name[1:]] for name, _, _ in split if name[0] == "^")
            return [after, [(number[name], port) for name, _, port in split if name[0] != "^"]]

        add(len(arguments), len(nodes), edges(ends))
        for node in nodes:
            add(node.op, node.device, edges(node.input))
            for name in sorted(node.attr.keys() - _NAMES):
                add_attribute(name, node.attr[name])

    def add_attribute(name: str, value: tf.compat.v1.AttrValue) -> None:
        called = [value.func] if value.HasField("func") else value.list.func
        content = b"" if called else value.SerializeToString(deterministic=True)
        add(name, len(called), len(content))
        digest.update(content)
        for body in (library[f.name] for f in called):
            arguments = [argument.name for argument in body.signature.input_arg]
            results = [body.ret[result.name] for result in body.signature.output_arg]
            add_nodes(body.node_def, arguments, results)

    add_nodes(definition.node, [], [tensor.name for tensor in graph.inputs + graph.outputs])
    positions = {id(variable.handle): f"own {i}" for i, variable in enumerate(own)}
    for tensor in function.captured_inputs:
        if tensor.dtype in (tf.resource, tf.variant):
            add(positions.get(id(tensor), id(tensor)))
        else:
            digest.update(tf.io.serialize_tensor(tensor).numpy())
    return digest.digest()
