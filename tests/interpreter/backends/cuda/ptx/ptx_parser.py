"""Splits PTX into its variables, functions and statements. It knows no instruction."""

import math
import re
from dataclasses import dataclass, field

NAME = r"[\w$%]+"
HEADER = re.compile(r"\.(version|target|address_size)\b[^\n]*")
FUNCTION = re.compile(
    rf"(?:\.(?:visible|weak)\s+)?\.(?P<kind>entry|func)\s+(?:\((?P<results>[^)]*)\)\s*)?(?P<name>{NAME})\s*"
    r"(?:\((?P<parameters>[^)]*)\))?\s*(?:\.maxntid\s+(?P<threads>[\d, ]+)\s*)?(?:\.minnctapersm\s+\d+\s*)?"
    r"(?P<end>[;{])"
)
VARIABLE = re.compile(
    r"(?:\.(?:visible|weak|extern)\s+)?\.(?P<space>global|const|shared|local|param)\s+(?:\.align\s+(?P<align>\d+)\s+)?"
    rf"\.[busf](?P<bits>\d+)\s+(?P<name>{NAME})(?:\[(?P<count>\d*)\])?"
    r"(?:\s*=\s*(?:\{(?P<values>[\d,\s]*)\}|(?P<whole>-?\d+)|0[fd](?P<real>[0-9A-F]+)))?"
)
INSTRUCTION = re.compile(rf"(?:@(?P<guard>!?{NAME})\s+)?(?P<opcode>[a-z][\w.:]*)\s*(?P<operands>.*)", re.DOTALL)
REGISTERS = re.compile(r"\.reg\s+\.(?:pred|[busf](?P<bits>\d+))\s+(?P<names>.*)", re.DOTALL)
OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
LABEL = re.compile(rf"({NAME}):(?!:)")
BRACE = re.compile(r"[{}]")
STATEMENT = re.compile(r"([^;]*);")
SPACES = re.compile(r"\s*")


class PtxError(Exception):
    """The PTX holds something that the emulator cannot execute faithfully."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@dataclass
class Variable:
    space: str
    name: str
    size: int  # in bytes; 0 for dynamic shared memory
    alignment: int
    initial_bytes: list[int]


@dataclass
class Registers:
    bits: int  # 1 for predicates
    names: list[str]


@dataclass
class Label:
    name: str


@dataclass
class Brace:
    opens: bool


@dataclass
class Instruction:
    line: int
    guard: str | None
    opcode: str
    operands: list[str]


Statement = Variable | Registers | Label | Brace | Instruction


@dataclass
class Function:
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    max_threads: int  # 0 if it states no limit
    body: list[Statement] = field(default_factory=list)


@dataclass
class Module:
    variables: list[Variable] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


def split_list(text: str) -> list[str]:
    """The entries of `a, b`, `{a, b}` or `(a, b)`."""
    return [entry.strip() for entry in text.strip("{}()").split(",") if entry.strip()]


class Parser:
    def __init__(self, text: str) -> None:
        self.text = re.sub(r"//[^\n]*", "", text)
        self.position = 0
        self.line = 1

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.line += match[0].count("\n")
            self.position = match.end()
        return match

    def at_end(self) -> bool:
        self.take(SPACES)
        return self.position == len(self.text)

    def statement_text(self) -> str:
        match = self.take(STATEMENT)
        if not match:
            raise PtxError(self.line, "the file ends inside a statement")
        return match[1].strip()

    def variable(self, text: str) -> Variable:
        match = VARIABLE.fullmatch(text)
        if not match or (match["values"] and match["bits"] != "8"):
            raise PtxError(self.line, f"unknown directive `{text.splitlines()[0]}`")
        width = int(match["bits"]) // 8
        count = 1 if match["count"] is None else int(match["count"] or 0)
        values = [int(value) for value in split_list(match["values"] or "")]
        if match["whole"] or match["real"]:
            bits = int(match["real"], 16) if match["real"] else int(match["whole"]) % 256**width
            values = list(bits.to_bytes(width, "little"))
        return Variable(match["space"], match["name"], width * count, int(match["align"] or width), values)

    def statement(self) -> Statement | None:
        if match := self.take(BRACE):
            return Brace(match[0] == "{")
        if match := self.take(LABEL):
            return Label(match[1])
        line = self.line
        text = self.statement_text()
        if text.startswith(".pragma"):
            return None
        if match := REGISTERS.fullmatch(text):
            names = []
            for entry in split_list(match["names"]):
                prefix, _, count = entry.removesuffix(">").partition("<")
                names += [f"{prefix}{index}" for index in range(int(count))] if count else [entry]
            return Registers(int(match["bits"] or 1), names)
        if match := INSTRUCTION.fullmatch(text):
            operands = [operand.strip() for operand in OPERAND.findall(match["operands"])]
            return Instruction(line, match["guard"], match["opcode"], operands)
        return self.variable(text)

    def function(self, header: re.Match[str]) -> Function:
        results, parameters = (
            [self.variable(entry) for entry in split_list(header[part] or "")] for part in ("results", "parameters")
        )
        threads = math.prod(int(size) for size in split_list(header["threads"] or "0"))
        function = Function(header["name"], header["kind"] == "entry", results, parameters, threads)
        depth = 1
        while not self.at_end():
            statement = self.statement()
            if isinstance(statement, Brace):
                depth += 1 if statement.opens else -1
            if depth == 0:
                return function
            if statement:
                function.body.append(statement)
        raise PtxError(self.line, f"the file ends inside {function.name}")

    def module(self) -> Module:
        module = Module()
        while not self.at_end():
            if self.take(HEADER):
                continue
            if not (header := self.take(FUNCTION)):
                module.variables.append(self.variable(self.statement_text()))
            elif header["end"] == "{":
                module.functions.append(self.function(header))
        return module


def parse(text: str) -> Module:
    return Parser(text).module()
