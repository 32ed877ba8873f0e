"""This writes one LLVM function as text.

A pure instruction is written once, in the outermost loop that can hold it. That is all the
optimising that kernels need, and it costs far less than LLVM's own passes.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

FLOATS = ("float", "double")
BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}


def _binary(whole: str, real: str = "", *, reflected: bool = False) -> Callable[..., Value]:
    def operator(a: Value, other: Value | float) -> Value:
        b, op = a.like(other), real if a.kind in FLOATS else whole
        a, b = (b, a) if reflected else (a, b)
        return a.code.pure(f"{op} {a}, {b.name}", "i1" if "cmp" in op else a.kind, a.lanes, a, b)

    return operator


@dataclass(eq=False, slots=True)
class Value:
    """A register or constant: one number of `kind`, or a vector of `lanes` of them."""

    code: Code
    name: str
    kind: str
    lanes: int = 0
    depth: int = 0  # the loops and branches around its definition

    @property
    def type(self) -> str:
        return type_of(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.code.number(other, self.kind, self.lanes)

    def convert(self, op: str, kind: str) -> Value:
        return self.code.pure(f"{op} {self} to {type_of(kind, self.lanes)}", kind, self.lanes, self)

    def call(self, intrinsic: str, *others: Value | float) -> Value:
        args = [self, *map(self.like, others)]
        name = f"llvm.{intrinsic}.{suffix_of(self)}"
        return self.code.call(name, self.kind, self.lanes, *args)

    def choose(self, a: Value | float, b: Value | float) -> Value:
        like = a if isinstance(a, Value) else b
        assert isinstance(like, Value)
        a, b = like.like(a), like.like(b)
        return self.code.pure(f"select {self}, {a}, {b}", a.kind, a.lanes, self, a, b)

    def lane(self, i: Value | int) -> Value:
        at = self.code.index(i)
        return self.code.pure(f"extractelement {self}, {at}", self.kind, 0, self, at)

    def __neg__(self) -> Value:
        if self.kind not in FLOATS:
            return 0 - self
        return self.code.pure(f"fneg {self}", self.kind, self.lanes, self)

    __add__ = __radd__ = _binary("add", "fadd")
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __sub__, __rsub__ = _binary("sub", "fsub"), _binary("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _binary("udiv", "fdiv"), _binary("udiv", "fdiv", reflected=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")
    __lt__, __le__ = _binary("icmp slt", "fcmp olt"), _binary("icmp sle", "fcmp ole")
    __gt__, __ge__ = _binary("icmp sgt", "fcmp ogt"), _binary("icmp sge", "fcmp oge")
    equals, differs = _binary("icmp eq", "fcmp oeq"), _binary("icmp ne", "fcmp une")


Index: TypeAlias = Any  # an i64 Value, or a Python int where it is known in advance
Block: TypeAlias = Callable[[Index, Sequence[Value]], Sequence[Value]]


def type_of(kind: str, lanes: int) -> str:
    return f"<{lanes} x {kind}>" if lanes else kind


def joined_count(count: int) -> int:
    return 1 << (count - 1).bit_length()


def suffix_of(value: Value) -> str:
    return f"v{value.lanes}" * bool(value.lanes) + f"{'fi'[value.kind[0] == 'i']}{BITS[value.kind]}"


@dataclass(slots=True)
class _Block:
    label: str
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)


class Code:
    """A function under construction. Its open blocks are the loops that it is now inside."""

    def __init__(self) -> None:
        self.blocks = [_Block("entry")]
        self.declarations: set[str] = set()
        self.result = self.number(0)
        self.fresh = map("v{}".format, count())

    def text(self) -> str:
        return "\n".join(["entry:", *self.blocks[0].lines, f"ret {self.result}"])

    def number(self, value: float, kind: str = "i64", lanes: int = 0) -> Value:
        if kind == "float":
            (value,) = struct.unpack("f", struct.pack("f", value))
        text = f"0x{struct.pack('>d', value).hex()}" if kind in FLOATS else str(int(value))
        return Value(self, f"splat ({kind} {text})" if lanes else text, kind, lanes)

    def index(self, i: Index) -> Value:
        return i if isinstance(i, Value) else self.number(i)

    def pure(self, text: str, kind: str, lanes: int, *operands: Value) -> Value:
        depth = max([operand.depth for operand in operands], default=0)
        block = self.blocks[depth]
        if text not in block.known:
            block.known[text] = Value(self, f"%{next(self.fresh)}", kind, lanes, depth)
            block.lines.append(f"{block.known[text].name} = {text}")
        return block.known[text]

    def here(self, value: Value) -> Value:
        """Return `value` pinned to the present block, so that its users aren't hoisted out."""
        return Value(self, value.name, value.kind, value.lanes, len(self.blocks) - 1)

    def anew(self, pointer: Value) -> Value:
        """Return the same address, through which nothing has been loaded, as after a write."""
        self.do(f"{(name := f'%{next(self.fresh)}')} = getelementptr i8, {pointer}, i64 0")
        return self.here(Value(self, name, "ptr"))

    def do(self, text: str) -> None:
        self.blocks[-1].lines.append(text)

    def call(self, name: str, kind: str, lanes: int, *args: Value) -> Value:
        result = type_of(kind, lanes)
        self.declarations.add(f"declare {result} @{name}({', '.join(x.type for x in args)})")
        text = f"call {result} @{name}({', '.join(map(str, args))})"
        return self.pure(text, kind, lanes, *args)

    def vector(self, parts: Sequence[Value], lanes: int) -> Value:
        """A vector that begins with `parts`, and is zero after them."""
        vector = self.number(0, parts[0].kind, lanes)
        for i, part in enumerate(parts):
            text = f"insertelement {vector}, {part}, i64 {i}"
            vector = self.pure(text, part.kind, lanes, vector, part)
        return vector

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {i}' for i in picks)}>"
        return self.pure(f"shufflevector {a}, {b}, {mask}", a.kind, len(picks), a, b)

    def unzip(self, a: Value, b: Value) -> tuple[Value, Value]:
        """The even lanes of both, and the odd ones."""
        even, odd = (self.shuffle(a, b, range(first, 2 * a.lanes, 2)) for first in (0, 1))
        return even, odd

    def join(self, parts: Sequence[Value]) -> Value:
        """One long vector of short ones, which stay in their own registers.

        Their number is made up to a power of two. LLVM drops the spare ones, which nothing uses.
        """
        if len(parts) == 1:
            return parts[0]
        parts = [*parts, *[parts[-1]] * (joined_count(len(parts)) - len(parts))]
        a, b = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(a, b, range(2 * a.lanes))

    def split(self, vector: Value, count: int) -> list[Value]:
        n = vector.lanes // joined_count(count)
        spans = (range(i * n, i * n + n) for i in range(count))
        return [vector] if count == 1 else [self.shuffle(vector, vector, x) for x in spans]

    def prefetch(self, pointer: Value) -> None:
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.do(f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 3, i32 1)")

    def splat(self, value: Value, lanes: int) -> Value:
        first = self.vector([value], lanes)
        return self.shuffle(first, first, [0] * lanes)

    def offset(self, pointer: Value, kind: str, i: Index) -> Value:
        if isinstance(i, int) and not i:
            return pointer
        at = self.index(i)
        return self.pure(f"getelementptr {kind}, {pointer}, {at}", "ptr", 0, pointer, at)

    def load(self, pointer: Value, kind: str, lanes: int = 0) -> Value:
        return self.pure(f"load {type_of(kind, lanes)}, {pointer}, align 1", kind, lanes, pointer)

    def store(self, pointer: Value, value: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def loop(
        self,
        start: Index,
        stop: Index,
        body: Block,
        carried: Sequence[Value] = (),
        *,
        stops: bool = False,
    ) -> Any:
        """Run `body(i, carried) -> carried` for `i` from `start` to `stop`, at least once.

        If it `stops`, it also ends when the last of the carried values is true.
        """
        if isinstance(start, int) and isinstance(stop, int) and stop - start == 1:
            return body(start, carried)
        top, end, before = next(self.fresh), next(self.fresh), self.blocks[-1].label
        first = [self.index(start), *carried]
        self.blocks.append(_Block(top))
        phis = [self.here(Value(self, f"%{next(self.fresh)}", x.kind, x.lanes)) for x in first]
        following = [*body(phis[0], phis[1:])]
        more = (step := phis[0] + 1) < stop
        more = more & (following[-1].lane(0) ^ 1) if stops else more
        inside = self.blocks.pop()
        joins = [
            f"{phi.name} = phi {phi.type} [{a.name}, %{before}], [{b.name}, %{inside.label}]"
            for phi, a, b in zip(phis, first, [step, *following], strict=True)
        ]
        back = f"br {more}, label %{top}, label %{end}"
        self._continue_at(end, f"br label %{top}", f"{top}:", *joins, *inside.lines, back)
        return [self.here(value) for value in following]

    def branch(self, test: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Run one of two bodies. Gives the value, or the list of values, of the one that ran."""
        yes, no, end = next(self.fresh), next(self.fresh), next(self.fresh)
        lines, arrivals = [f"br {test}, label %{yes}, label %{no}"], []
        for label, body in ((yes, then), (no, otherwise)):
            self.blocks.append(_Block(label))
            given, inside = body(), self.blocks.pop()
            lines += [f"{label}:", *inside.lines, f"br label %{end}"]
            values = [given] if isinstance(given, Value) else given or []
            arrivals.append([(x, f"[{x.name}, %{inside.label}]") for x in values])
        self._continue_at(end, *lines)
        joined = []
        for (x, first), (_, second) in zip(*arrivals, strict=False):
            joined.append(self.here(Value(self, f"%{next(self.fresh)}", x.kind, x.lanes)))
            self.do(f"{joined[-1].name} = phi {x.type} {first}, {second}")
        return joined[0] if joined and isinstance(given, Value) else joined

    def any(self, truths: Value) -> Value:
        return self.call(f"llvm.vector.reduce.or.{suffix_of(truths)}", "i1", 0, truths)

    def when(self, test: Value, then: Callable[[], Any]) -> None:
        self.branch(test, then, lambda: None)

    def _continue_at(self, label: str, *lines: str) -> None:
        self.blocks[-1].lines += [*lines, f"{label}:"]
        self.blocks[-1].label = label
