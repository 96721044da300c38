"""The names in scope inside a PTX function, and the C that reads and writes its operands.

A register is an unsigned C variable that holds bits. The instruction's type says how to read them.
"""

import re
from collections import ChainMap
from dataclasses import dataclass

from ptx_parser import split_list

SPECIAL_REGISTERS = {
    **{
        f"%{name}.{axis}": f"thread->{name}[{index}]"
        for name in ("tid", "ntid", "ctaid", "nctaid")
        for index, axis in enumerate("xyz")
    },
    "%laneid": "thread->laneid",
    "WARP_SZ": "32",
}
ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*(?:\+\s*(-?\d+)\s*)?\]")


class UnknownOperand(Exception):
    pass


@dataclass
class Symbol:
    space: str  # "reg", or a state space
    text: str  # C for a register itself, or for a variable's address


def identifier(name: str) -> str:
    return "v_" + name.replace("%", "0").replace("$", "S")


def bits_of(kind: str) -> int:
    return 1 if kind == "pred" else int(kind[1:])


def c_type(kind: str) -> str:
    if kind[0] in "fp":
        return {"f32": "float", "f64": "double", "pred": "bool"}[kind]
    return f"{'' if kind[0] == 's' else 'u'}int{kind[1:]}_t"


def raw(kind: str) -> str:
    """The type for moving a value without looking at it."""
    return "b" + kind[1:] if kind[0] == "f" else kind


class Scope:
    def __init__(self, symbols: dict[str, Symbol]) -> None:
        self.symbols = ChainMap({}, symbols)

    def lookup(self, name: str) -> Symbol:
        if name not in self.symbols:
            raise UnknownOperand(name)
        return self.symbols[name]

    def bits(self, operand: str) -> str:
        if operand.startswith("!"):
            return f"!{self.bits(operand[1:])}"
        if operand in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[operand]
        if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", operand):
            return f"0x{operand[2:]}ULL"
        if re.fullmatch(r"-?(0|[1-9]\d*|0x[0-9a-fA-F]+)U?", operand):
            return f"{int(operand.removesuffix('U'), 0) % 2**64}ULL"
        return self.lookup(operand).text

    def read(self, operand: str, kind: str) -> str:
        """Integers come widened to 64 bits, so that C's promotions play no part."""
        if kind[0] == "f":
            if re.match(r"-?\d", operand) and operand[:2].lower() != {"f32": "0f", "f64": "0d"}[kind]:
                raise UnknownOperand(operand)
            return f"{kind}_from_bits({self.bits(operand)})"
        wide = "" if kind == "pred" else "(int64_t)" if kind[0] == "s" else "(uint64_t)"
        return f"({wide}({c_type(kind)}){self.bits(operand)})"

    def write(self, operand: str, kind: str, value: str) -> str:
        """A signed value is extended to its register's width, as ld and cvt do."""
        if operand == "_":
            return f"(void)({value});"
        symbol = self.lookup(operand)
        if symbol.space != "reg":
            raise UnknownOperand(operand)
        return f"{symbol.text} = {f'{kind}_to_bits' if kind[0] == 'f' else f'({c_type(kind)})'}({value});"

    def address(self, operand: str) -> str:
        match = ADDRESS.fullmatch(operand)
        if not match:
            raise UnknownOperand(operand)
        return f"((uint64_t){self.bits(match[1])} + {int(match[2] or 0)})"

    def is_call_parameter(self, operand: str) -> bool:
        """Whether an address names a device function's argument or result, which no other thread can see."""
        match = ADDRESS.fullmatch(operand)
        return match is not None and self.lookup(match[1]).space == "call"

    def addresses(self, names: str) -> list[str]:
        return [self.lookup(name).text for name in split_list(names)]
