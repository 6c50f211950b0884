"""Write SIMD code as Python, and compile it with LLVM.

``compiled`` calls a function once, with symbolic arrays. Each operation on them appends an
instruction to the program. So Python's own loops are unrolled, and only ``loop`` runs at run time.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()
LANES = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx") else 4
LINE = 16  # the numbers in a cache line

INDEX, FLOAT = ir.IntType(64), ir.FloatType()
VECTOR, BYTES, MASK = (ir.VectorType(t, LANES) for t in (FLOAT, ir.IntType(8), ir.IntType(1)))
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_builder: ContextVar[ir.IRBuilder] = ContextVar("builder")
Operand: TypeAlias = "Value | float"


def _operator(for_floats: str, for_integers: str) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        operands = self.node, _typed(other, self.node.type)
        if self.node.type != VECTOR:
            return Value(getattr(_builder.get(), for_integers)(*operands))
        # These flags allow fused multiply-adds and the removal of zeros, but no other reordering.
        return Value(getattr(_builder.get(), for_floats)(*operands, flags=["contract", "nsz"]))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An index, or a vector of ``LANES`` numbers."""

    node: ir.Value

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __truediv__ = __floordiv__ = _operator("fdiv", "udiv")
    __mod__ = _operator("frem", "urem")

    def __gt__(self, other: Operand) -> "Value":
        return Value(_builder.get().fcmp_ordered(">", self.node, _typed(other, VECTOR)))


def _typed(value: Operand, kind: ir.Type) -> ir.Value:
    return value.node if isinstance(value, Value) else ir.Constant(kind, value)


def constant(*values: float) -> Value:
    """A vector that repeats these values."""
    return Value(ir.Constant(VECTOR, [float(v) for v in values] * (LANES // len(values))))


def where(mask: Value, yes: Operand, no: Operand) -> Value:
    return Value(_builder.get().select(mask.node, _typed(yes, VECTOR), _typed(no, VECTOR)))


def _shuffle(first: Value, second: Value, lanes: Sequence[int]) -> Value:
    return Value(
        _builder.get().shuffle_vector(first.node, second.node, ir.Constant(_INTEGERS, lanes))
    )


def _exchange(first: Value, second: Value, width: int) -> tuple[Value, Value]:
    """Swap the odd blocks of ``width`` lanes in one vector with the even ones in the other."""
    lanes = [i - width + LANES if i & width else i for i in range(LANES)]
    return _shuffle(first, second, lanes), _shuffle(first, second, [i + width for i in lanes])


def lane_sums(term: Callable[[int], Value], first: int = 0, count: int = LANES) -> Value:
    """The vector whose lane i is the sum over all the lanes of ``term(i)``."""
    if count == 1:
        return term(first)
    half = count // 2
    low, high = lane_sums(term, first, half), lane_sums(term, first + half, half)
    return Value.__add__(*_exchange(low, high, half))


def transposed(rows: list[Value]) -> list[Value]:
    """The columns of a square matrix, given its rows."""
    if len(rows) == 1:
        return rows
    half = len(rows) // 2
    pairs = zip(transposed(rows[:half]), transposed(rows[half:]), strict=True)
    low, high = zip(*(_exchange(*pair, half) for pair in pairs), strict=True)
    return [*low, *high]


def swap_pairs(x: Value) -> Value:
    return _shuffle(x, x, [i ^ 1 for i in range(LANES)])


def exp(x: Value) -> Value:
    """The exponential, to float32's precision, of x clipped to [-40, 40].

    The clipping keeps gradients clear of denormal numbers, on which processors are slow.
    """
    x = where(x > 40.0, 40.0, where(constant(-40) > x, -40.0, x))
    shifted = x * math.log2(math.e) + (1.5 * 2**23 + 127)  # its last bits now hold the exponent
    whole = shifted - (1.5 * 2**23 + 127)
    rest = x - whole * 0.693359375 - whole * (math.log(2) - 0.693359375)  # the first is exact
    series = constant(1 / math.factorial(7))
    for power in reversed(range(7)):
        series = series * rest + 1 / math.factorial(power)
    builder = _builder.get()
    bits = builder.shl(builder.bitcast(shifted.node, _INTEGERS), ir.Constant(_INTEGERS, 23))
    return series * Value(builder.bitcast(bits, VECTOR))


@dataclass(frozen=True)
class Array:
    """A pointer. Reading gives a vector: a ``FLOAT`` fills all lanes, and ``BYTES`` turn float."""

    pointer: ir.Value
    element: ir.Type

    def __add__(self, offset: Operand) -> "Array":
        address = _builder.get().gep(
            self.pointer, [_typed(offset, INDEX)], source_etype=self.element
        )
        return Array(address, self.element)

    def __getitem__(self, index: Operand) -> Value:
        builder = _builder.get()
        value = builder.load((self + index).pointer, align=1, typ=self.element)
        if self.element == FLOAT:
            lone = Value(builder.insert_element(ir.Constant(VECTOR, None), value, INDEX(0)))
            return _shuffle(lone, lone, [0] * LANES)
        return Value(builder.uitofp(value, VECTOR) if self.element == BYTES else value)

    def __setitem__(self, index: Operand, value: Value) -> None:
        _builder.get().store(value.node, (self + index).pointer, align=1)

    def view(self, element: ir.Type) -> "Array":
        return Array(self.pointer, element)

    def prefetch(self, index: Operand) -> None:
        """Start to load an element into the second-level cache. The index may be out of range."""
        builder, word = _builder.get(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [ir.PointerType(), word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(function, [(self + index).pointer, word(0), word(2), word(1)])


def registers(count: int) -> Array:
    """Zeroed vectors that keep their values across a ``loop``."""
    builder = _builder.get()
    with builder.goto_entry_block():
        pointer = builder.alloca(ir.ArrayType(VECTOR, count))
    pointer.type = ir.PointerType()
    array = Array(pointer, VECTOR)
    for i in range(count):
        array[i] = constant(0)
    return array


def loop(count: Operand, step: int = 1) -> Iterator[Value]:
    """``range(0, count, step)`` in the compiled program. Its body is traced once."""
    builder = _builder.get()
    before = builder.block
    head, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    index = builder.phi(INDEX)
    index.add_incoming(INDEX(0), before)
    builder.cbranch(builder.icmp_signed("<", index, _typed(count, INDEX)), body, after)
    builder.position_at_end(body)
    yield Value(index)
    index.add_incoming(builder.add(index, INDEX(step)), builder.block)
    builder.branch(head)
    builder.position_at_end(after)


def when(count: Value) -> AbstractContextManager[None]:
    """``if count:`` in the compiled program."""
    return _builder.get().if_then(_builder.get().icmp_signed("!=", count.node, INDEX(0)))


def aligned(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    memory = np.zeros(math.prod(shape) + LINE, "float32")
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + math.prod(shape)].reshape(shape)


def compiled(trace: Callable[..., None], arguments: Mapping[str, ir.Type]) -> Callable[..., None]:
    """Compile ``trace``, whose keyword arguments are indices, or arrays with these elements.

    The result takes integers and contiguous NumPy arrays that do not overlap, and releases the GIL.
    """
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    kinds = [INDEX if kind == INDEX else ir.PointerType() for kind in arguments.values()]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "run")
    symbols: dict[str, Value | Array] = {}
    for argument, (name, kind) in zip(function.args, arguments.items(), strict=True):
        symbols[name] = Value(argument) if kind == INDEX else Array(argument, kind)
    entry, start = function.append_basic_block(), function.append_basic_block()
    builder = ir.IRBuilder(entry)
    builder.branch(start)
    builder.position_at_end(start)
    _builder.set(builder)
    trace(**symbols)
    builder.ret_void()

    target = llvm.Target.from_triple(module.triple)
    machine = target.create_target_machine(llvm.get_host_cpu_name(), _FEATURES.flatten(), jit=True)
    program = llvm.parse_assembly(str(module))
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(program, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    owner = llvm.create_mcjit_compiler(program, machine)  # the code lives as long as this does
    owner.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))

    def call(**given: np.ndarray | int) -> None:
        values = (given[name] for name in arguments)
        run = signature(owner.get_function_address("run"))
        run(*(v.ctypes.data if isinstance(v, np.ndarray) else v for v in values))

    return call
