"""The C for each PTX instruction, after NVIDIA's PTX ISA manual.

A pattern must match the whole opcode, so a modifier that nobody has thought about is an unknown instruction too. A
handler gets the pattern's groups, and may use the functions of `arithmetic.h` and `abi.h`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from operands import Scope, bits_of, c_type, identifier, raw
from ptx_parser import Instruction, split_list

INTEGER = r"([us](?:16|32|64))"
FLOAT = r"(f32|f64)"
ANY = r"([busf](?:32|64)|[bus](?:8|16))"
ROUNDING_MODES = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
SPACES = {None: "kPtxGeneric", "global": "kPtxGlobal", "const": "kPtxGlobal", "shared": "kPtxShared"}
SPACES |= {"local": "kPtxLocal", "param": "kPtxParam"}


@dataclass
class Operands:
    """One instruction's operands. The first is its destination, if it has one."""

    scope: Scope
    texts: list[str]
    line: int

    def read(self, index: int, kind: str) -> str:
        return self.scope.read(self.texts[index], kind)

    def sources(self, kind: str) -> list[str]:
        return [self.scope.read(text, kind) for text in self.texts[1:]]

    def write(self, kind: str, value: str) -> str:
        return self.scope.write(self.texts[0], kind, value)

    def access(self, index: int, space: str | None, access: str, size: int) -> str:
        """C for a pointer to the memory that an address operand names, once the access has passed every check."""
        address = self.scope.address(self.texts[index])
        if space == "param" and self.scope.is_call_parameter(self.texts[index]):
            return f"(void*){address}"
        if space == "param" and access == "kPtxRead":
            return f"read_parameter(thread, {self.line}, {address}, {size})"
        return f"ptx_access(thread, {self.line}, {SPACES[space]}, {access}, {address}, {size})"


Handler = Callable[..., str | None]
HANDLERS: list[tuple[re.Pattern[str], Handler]] = []


def handles(pattern: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.append((re.compile(pattern), handler))
        return handler

    return register


def translate_instruction(instruction: Instruction, scope: Scope) -> str | None:
    """None if the instruction is unknown."""
    for pattern, handler in HANDLERS:
        if match := pattern.fullmatch(instruction.opcode):
            return handler(Operands(scope, instruction.operands, instruction.line), *match.groups())
    return None


def waits_for_other_threads(instruction: Instruction) -> bool:
    return instruction.opcode.startswith(("bar", "shfl", "vote"))


# Integers


@handles(rf"(add|sub|mul(?=\.lo))(?:(?<=mul)\.lo)?\.{INTEGER}")
@handles(r"(and|or|xor)\.(b16|b32|b64|pred)")
def integer_operator(op: Operands, name: str, kind: str) -> str:
    return op.write(kind, f" {OPERATORS[name]} ".join(op.sources(kind)))


@handles(rf"(div|rem|min|max|abs)\.{INTEGER}")
def integer_function(op: Operands, name: str, kind: str) -> str:
    return op.write(kind, f"{name}_{kind[0]}({', '.join(op.sources(kind))})")


@handles(r"(neg(?=\.s)|not(?=\.[bp]))\.([sb](?:16|32|64)|pred)")
def negation(op: Operands, name: str, kind: str) -> str:
    return op.write(kind, ("-" if name == "neg" else "!" if kind == "pred" else "~") + op.read(1, kind))


def product(op: Operands, half: str, kind: str) -> str:
    wide = "__int128" if kind[0] == "s" else "unsigned __int128"
    return f"(uint64_t)(({wide}){op.read(1, kind)} * {op.read(2, kind)} >> {bits_of(kind) if half == 'hi' else 0})"


@handles(rf"(mul(?!\.lo)|mad)\.(lo|hi|wide)\.{INTEGER}")
def multiply(op: Operands, name: str, half: str, kind: str) -> str:
    result = f"{kind[0]}{2 * bits_of(kind)}" if half == "wide" else kind
    return op.write(result, product(op, half, kind) + (f" + {op.read(3, result)}" if name == "mad" else ""))


@handles(r"(add|sub|mad)(c)?(?:(?:(?<=mad)|(?<=madc))\.(lo|hi))?(\.cc)?\.u32")
def with_carry(op: Operands, name: str, reads_carry: str | None, half: str, writes_carry: str | None) -> str:
    a, b = (f"(uint64_t)(uint32_t){product(op, half, 'u32')}", op.read(3, "u32")) if half else op.sources("u32")
    total = f"{a} {'-' if name == 'sub' else '+'} ({b} + {'carry' if reads_carry else 0})"
    carry = "carry = total >> 32 != 0;" if writes_carry else ""
    return f"const uint64_t total = {total}; {op.write('u32', 'total')} {carry}"


@handles(r"(shl(?=\.b)|shr)\.([bus](?:16|32|64))")
def shift(op: Operands, name: str, kind: str) -> str:
    return op.write(kind, f"{name}_{'s' if kind[0] == 's' else 'u'}({op.read(1, kind)}, {op.read(2, 'u32')})")


@handles(r"(clz|popc)\.(b32|b64)")
def count_bits(op: Operands, name: str, kind: str) -> str:
    unused = 64 - bits_of(kind) if name == "clz" else 0
    return op.write("u32", f"{name}({op.read(1, kind)}) - {unused}")


@handles(r"bfi\.(b32|b64)")
def insert_field(op: Operands, kind: str) -> str:
    return op.write(kind, f"bfi({op.read(1, kind)}, {op.read(2, kind)}, {op.read(3, 'u8')}, {op.read(4, 'u8')})")


@handles(r"bfe\.(u32|u64)")
def extract_field(op: Operands, kind: str) -> str:
    return op.write(kind, f"shr_u({op.read(1, kind)}, {op.read(2, 'u8')}) & (shl_u(1, {op.read(3, 'u8')}) - 1)")


@handles(r"prmt\.b32")
def permute_bytes(op: Operands) -> str:
    return op.write("b32", f"prmt({', '.join(op.sources('b32'))})")


# Floats


def libm(name: str, kind: str) -> str:
    return name + ("f" if kind == "f32" else "")


def rounded(op: Operands, kind: str, mode: str | None, source_kind: str, formula: str) -> str:
    """`formula` names the sources x0, x1 and x2. They are volatile so that the compiler computes it under the mode."""
    sources = ", ".join(f"x{index} = {source}" for index, source in enumerate(op.sources(source_kind)))
    if mode not in ROUNDING_MODES:
        return f"const {c_type(source_kind)} {sources}; {op.write(kind, formula)}"
    return (
        f"volatile {c_type(source_kind)} {sources}; fesetround({ROUNDING_MODES[mode]}); "
        f"volatile {c_type(kind)} result = {formula}; fesetround(FE_TONEAREST); {op.write(kind, 'result')}"
    )


# With no rounding mode, ptxas would be free to fuse these, and the PTX would not say what the card computes.
@handles(rf"(add|sub|mul|div|fma|rcp|sqrt)\.(rn|rz|rm|rp)\.{FLOAT}")
def float_arithmetic(op: Operands, name: str, mode: str, kind: str) -> str:
    formulas = {"fma": f"{libm('fma', kind)}(x0, x1, x2)", "rcp": "1 / x0", "sqrt": f"{libm('sqrt', kind)}(x0)"}
    return rounded(op, kind, mode, kind, formulas.get(name) or f"x0 {OPERATORS[name]} x1")


@handles(rf"(neg|abs|copysign)\.{FLOAT}")
def change_sign(op: Operands, name: str, kind: str) -> str:
    sign = f"{1 << (bits_of(kind) - 1)}ULL"
    sources = op.sources(raw(kind))
    if name == "copysign":
        return op.write(raw(kind), f"({sources[0]} & {sign}) | ({sources[1]} & ~{sign})")
    return op.write(raw(kind), f"{sources[0]} {'^ ' if name == 'neg' else '& ~'}{sign}")


@handles(rf"(min|max)\.{FLOAT}")
def float_extreme(op: Operands, name: str, kind: str) -> str:
    return op.write(kind, f"{name}_f({', '.join(op.sources(kind))})")


@handles(r"((?:ex2|rcp)\.approx\.ftz\.f32|div\.approx\.f32|rcp\.approx\.ftz\.f64)")
def approximation(op: Operands, opcode: str) -> str:
    kind = opcode[-3:]
    return op.write(kind, f"{opcode.replace('.', '_')}({', '.join(op.sources(kind))})")


# Comparisons and conversions


@handles(r"setp\.(eq|ne|lt|le|gt|ge)\.([bus](?:16|32|64))")
def compare_integers(op: Operands, comparison: str, kind: str) -> str:
    return op.write("pred", f" {COMPARISONS[comparison]} ".join(op.sources(kind)))


@handles(rf"setp\.(?:(eq|ne|lt|le|gt|ge)(u)?|(nan|num))\.{FLOAT}")
def compare_floats(op: Operands, comparison: str | None, or_nan: str | None, test: str | None, kind: str) -> str:
    a, b = op.sources(kind)
    unordered = f"isunordered({a}, {b})"
    if comparison is None:
        return op.write("pred", unordered if test == "nan" else f"!{unordered}")
    return op.write("pred", f"{unordered} ? {int(bool(or_nan))} : {a} {COMPARISONS[comparison]} {b}")


@handles(rf"selp\.{ANY}")
def select(op: Operands, kind: str) -> str:
    return op.write(raw(kind), f"{op.read(3, 'pred')} ? {op.read(1, raw(kind))} : {op.read(2, raw(kind))}")


@handles(r"cvt\.([us](?:8|16|32|64))\.([us](?:8|16|32|64))")
@handles(r"cvt\.(f64)\.(f32)")
def convert_exactly(op: Operands, to: str, source: str) -> str:
    return op.write(to, op.read(1, source))


@handles(rf"cvt\.(rn|rz|rm|rp)\.{FLOAT}\.([us](?:8|16|32|64)|f64)")
def convert_to_float(op: Operands, mode: str, to: str, source: str) -> str:
    return rounded(op, to, mode, source, f"({c_type(to)})x0")


@handles(r"cvt\.(rni|rzi|rmi|rpi)\.([usf](?:32|64))\.(f32|f64)")
def convert_to_integer(op: Operands, mode: str, to: str, source: str) -> str:
    whole = f"{libm(TO_INTEGER[mode], source)}({op.read(1, source)})"
    if to[0] == "f":
        return op.write(to, whole)
    # A NaN gives 0 from f32 to 32 bits, and otherwise the top bit alone.
    nan = 0 if source == "f32" and bits_of(to) == 32 else 1 << (bits_of(to) - 1)
    return op.write(to, f"saturate_{to[0]}({whole}, {bits_of(to)}, {nan}ULL)")


@handles(r"cvt\.rn\.bf16x2\.f32")
def convert_to_bf16_pair(op: Operands) -> str:
    high, low = op.sources("f32")
    return op.write("b32", f"bf16_of({high}) << 16 | bf16_of({low})")


@handles(r"cvt\.rn\.f16\.f32")
def convert_to_f16(op: Operands) -> str:
    return op.write("b16", f"f16_of({op.read(1, 'f32')})")


@handles(r"cvt\.f32\.f16")
def convert_from_f16(op: Operands) -> str:
    return op.write("f32", f"value_of_f16({op.read(1, 'b16')})")


@handles(r"cvt\.sat\.f32\.f32")
def saturate(op: Operands) -> str:
    return op.write("f32", f"min_f(max_f({op.read(1, 'f32')}, 0), 1)")


# Moves and memory


@handles(r"mov\.([busf](?:32|64)|[bus]16|pred)")
def move(op: Operands, kind: str) -> str:
    to, source = (split_list(text) for text in op.texts)

    def parts(names: list[str]) -> list[tuple[str, str, int]]:
        width = bits_of(kind) // len(names)
        return [(name, f"b{width}" if len(names) > 1 else raw(kind), i * width) for i, name in enumerate(names)]

    whole = " | ".join(f"({op.scope.read(name, part)} << {shift})" for name, part, shift in parts(source))
    writes = (op.scope.write(name, part, f"whole >> {shift}") for name, part, shift in parts(to))
    return f"const uint64_t whole = {whole}; {' '.join(writes)}"


@handles(r"cvta(\.to)?\.(global|const|local|shared)\.u64")
def convert_address(op: Operands, from_generic: str | None, space: str) -> str:
    window = "kPtxSharedWindow" if space == "shared" else "0"
    return op.write("u64", f"{op.read(1, 'u64')} {'-' if from_generic else '+'} {window}")


# `volatile` orders nothing between threads, so the search for races takes it for a plain access.
@handles(rf"(ld|st)(?:\.volatile)?(?:\.(global|const|shared|local|param))?(?:\.nc)?(?:\.v([24]))?\.{ANY}")
def load_or_store(op: Operands, name: str, space: str | None, length: str | None, kind: str) -> str:
    kind = raw(kind)
    size = int(length or 1) * bits_of(kind) // 8
    values = split_list(op.texts[0 if name == "ld" else 1])
    code = "thread->moved_vectors = true; " if length and space == "global" else ""
    code += f"{c_type(kind)} x[{len(values)}]; "
    if name == "st":
        code += "".join(f"x[{index}] = {op.scope.read(value, kind)}; " for index, value in enumerate(values))
        return code + f"memcpy({op.access(0, space, 'kPtxWrite', size)}, x, {size});"
    code += f"memcpy(x, {op.access(1, space, 'kPtxRead', size)}, {size}); "
    return code + " ".join(op.scope.write(value, kind, f"x[{index}]") for index, value in enumerate(values))


# One thread runs at a time, so every operation is atomic.
@handles(r"(atom|red)(?:\.(global|shared))?\.(add|min|max|and|or|xor|exch|cas)\.([busf](?:32|64))")
def atomic(op: Operands, name: str, space: str | None, operation: str, kind: str) -> str:
    first = 1 if name == "atom" else 0
    b, *c = (op.read(index, kind) for index in range(first + 1, len(op.texts)))
    if operation == "cas":
        new = f"old == {b} ? {c[0]} : old"
    elif operation in ("min", "max"):
        new = f"{operation}_{kind[0]}(old, {b})"
    elif (operation, kind, space) == ("add", "f32", "global"):
        new = f"flush_subnormal(flush_subnormal(old) + flush_subnormal({b}))"
    else:
        new = b if operation == "exch" else f"old {OPERATORS[operation]} {b}"
    place = op.access(first, space, "kPtxAtomic", bits_of(kind) // 8)
    result = op.write(kind, "old") if name == "atom" else ""
    return f"{c_type(kind)}* const x = {place}; const {c_type(kind)} old = *x; *x = {new}; {result}"


# Control, and the threads of a block


@handles(r"bra(?:\.uni)?")
def branch(op: Operands) -> str:
    return f"goto {identifier(op.texts[0])};"


@handles(r"ret")
def leave(op: Operands) -> str:
    return "goto leave;"


def callee_of(operands: list[str]) -> str:
    return next(text for text in operands if not text.startswith("("))


@handles(r"call(?:\.uni)?")
def call(op: Operands) -> str:
    arguments = [address for text in op.texts if text.startswith("(") for address in op.scope.addresses(text)]
    return f"{op.scope.lookup(callee_of(op.texts)).text}({', '.join(['thread', *arguments])});"


@handles(r"trap")
def trap(op: Operands) -> str:
    return f"ptx_trap(thread, {op.line});"


@handles(r"bar\.(?:sync|red\.(popc(?=\.u32)|and(?=\.pred)|or(?=\.pred))\.(u32|pred))")
def barrier(op: Operands, reduction: str | None, kind: str | None) -> str | None:
    # Named barriers, and those for a part of the block, have other operands.
    if len(op.texts) != (3 if reduction else 1) or op.texts[1 if reduction else 0] != "0":
        return None
    if reduction is None or kind is None:
        return f"ptx_sync_block(thread, {op.line}, false);"
    invert = "!" if reduction == "and" else ""
    return op.write(kind, f"{invert}ptx_sync_block(thread, {op.line}, {invert}{op.read(2, 'pred')})")


@handles(r"bar\.warp\.sync")
def sync_warp(op: Operands) -> str:
    return f"ptx_sync_warp(thread, {op.line}, {op.read(0, 'b32')});"


@handles(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
def shuffle(op: Operands, mode: str) -> str:
    to, _, predicate = op.texts[0].partition("|")
    value, b, c, mask = op.sources("b32")
    shuffled = f"ptx_shuffle(thread, {op.line}, {mask}, {value}, lane < 0 ? (int)thread->laneid : lane)"
    return (
        f"const int lane = source_lane(kShuffle{mode.title()}, thread->laneid, {b}, {c}); "
        f"{op.scope.write(to, 'b32', shuffled)} {op.scope.write(predicate or '_', 'pred', 'lane >= 0')}"
    )


@handles(r"vote\.sync\.(?:(any|all)\.pred|ballot\.b32)")
def vote(op: Operands, mode: str | None) -> str:
    invert = "!" if mode == "all" else ""
    ballot = f"ptx_ballot(thread, {op.line}, {op.read(2, 'b32')}, {invert}{op.read(1, 'pred')})"
    return op.write("pred" if mode else "b32", invert + ballot)
