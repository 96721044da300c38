"""Translates the PTX that nvcc made into C, which `emulator.h` runs.

    translate.py KERNELS.ptx KERNELS.c

Each PTX function becomes a C function for one thread, statement by statement. It exits 1, and writes nothing, if the
PTX holds anything that it does not know.
"""

import sys
from pathlib import Path

from instructions import callee_of, translate_instruction, waits_for_other_threads
from operands import Scope, Symbol, UnknownOperand, identifier
from ptx_parser import Brace, Function, Instruction, Label, Module, PtxError, Registers, Statement, Variable, parse

# What a register holds before it is written: a NaN, and an address that is never valid.
UNDEFINED = "-1"


def parameter_offsets(kernel: Function) -> list[int]:
    offsets = []
    end = 0
    for parameter in kernel.parameters:
        offsets.append(-(-end // parameter.alignment) * parameter.alignment)
        end = offsets[-1] + parameter.size
    return offsets


def signature(function: Function) -> str:
    passed = [] if function.is_kernel else function.results + function.parameters
    addresses = "".join(f", uint64_t {identifier(variable.name)}" for variable in passed)
    return f"static void {identifier(function.name)}(PtxThread* thread{addresses})"


class Translator:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.functions = {function.name: function for function in module.functions}
        self.shared_sizes = [0]  # the first stands for all dynamic shared memory
        self.globals: list[str] = []

    def declare(self, variable: Variable, symbols: dict[str, Symbol]) -> str:
        name = identifier(variable.name)
        if variable.space == "shared":
            index = len(self.shared_sizes) if variable.size else 0
            self.shared_sizes += [variable.size] if variable.size else []
            symbols[variable.name] = Symbol("shared", f"({index + 1} * kPtxSharedSpacing)")
            return ""
        symbols[variable.name] = Symbol("call" if variable.space == "param" else variable.space, f"(uint64_t){name}")
        array = f"_Alignas({variable.alignment}) uint8_t {name}[{variable.size}]"
        if variable.space == "param":
            return f"{array};"
        if variable.space == "local":
            return (
                f"{array}; memset({name}, 0xff, sizeof {name}); "
                f"const PtxLocal {name}_local = {{{{{name}, sizeof {name}}}, thread->locals}}; "
                f"thread->locals = &{name}_local;"
            )
        self.globals.append(f"{{{name}, sizeof {name}}}")
        return f"static {array} = {{{', '.join(map(str, variable.initial_bytes or [0]))}}};"

    def instruction(self, instruction: Instruction, scope: Scope) -> str:
        try:
            code = translate_instruction(instruction, scope)
            guard = f"if ({scope.read(instruction.guard, 'pred')}) " if instruction.guard else ""
        except UnknownOperand as operand:
            raise PtxError(instruction.line, f"unknown operand `{operand}` of `{instruction.opcode}`") from None
        if code is None:
            text = f"{instruction.opcode} {', '.join(instruction.operands)}".strip()
            raise PtxError(instruction.line, f"unknown instruction `{text}`; teach it to instructions.py")
        return f"{guard}{{ {code} }}"

    def statement(self, statement: Statement, scope: Scope) -> str:
        match statement:
            case Brace(opens):
                scope.symbols = scope.symbols.new_child() if opens else scope.symbols.parents
                return "{" if opens else "}"
            case Label(name):
                return f"{identifier(name)}:;"
            case Registers(bits, names):
                scope.symbols.update({name: Symbol("reg", identifier(name)) for name in names})
                kind = "bool" if bits == 1 else f"uint{bits}_t"
                return f"{kind} {', '.join(f'{identifier(name)} = {UNDEFINED}' for name in names)};"
            case Variable():
                declared: dict[str, Symbol] = {}
                code = self.declare(statement, declared)
                scope.symbols.update(declared)
                return code
            case Instruction():
                return self.instruction(statement, scope)

    def function(self, function: Function, symbols: dict[str, Symbol]) -> list[str]:
        scope = Scope(symbols)
        if function.is_kernel:
            for parameter, offset in zip(function.parameters, parameter_offsets(function), strict=True):
                scope.symbols[parameter.name] = Symbol("param", f"((uint64_t)thread->parameters.begin + {offset})")
        else:
            for parameter in function.results + function.parameters:
                scope.symbols[parameter.name] = Symbol("call", identifier(parameter.name))
        return [
            signature(function) + " {",
            "const PtxLocal* const callers_locals = thread->locals; bool carry = false;",
            *(self.statement(statement, scope) for statement in function.body),
            "leave: thread->locals = callers_locals; }",
        ]

    def synchronizes(self, name: str, callers: frozenset[str] = frozenset()) -> bool:
        instructions = [statement for statement in self.functions[name].body if isinstance(statement, Instruction)]
        callees = {callee_of(one.operands) for one in instructions if one.opcode.startswith("call")} - callers
        return any(map(waits_for_other_threads, instructions)) or any(
            self.synchronizes(callee, callers | {name}) for callee in callees
        )

    def registration(self, kernel: Function) -> str:
        pairs = zip(parameter_offsets(kernel), kernel.parameters, strict=True)
        parameters = "".join(f"{{{offset}, {parameter.size}}}, " for offset, parameter in pairs)
        return (
            f"{{ static const PtxParameter parameters[] = {{{parameters}{{0}}}}; static const PtxKernel kernel = "
            f'{{"{kernel.name}", {identifier(kernel.name)}, parameters, {len(kernel.parameters)}, '
            f"{kernel.max_threads}, {int(self.synchronizes(kernel.name))}, &module}}; ptx_register(&kernel); }}"
        )

    def translate(self) -> str:
        symbols = {name: Symbol("func", identifier(name)) for name in self.functions}
        lines = ['#include "tests/interpreter/backends/cuda/ptx/arithmetic.h"']
        lines += [self.declare(variable, symbols) for variable in self.module.variables]
        lines += [signature(function) + ";" for function in self.module.functions]
        for function in self.module.functions:
            lines += self.function(function, symbols)
        lines += [
            f"static const PtxRange globals[] = {{{''.join(entry + ', ' for entry in self.globals)}{{0}}}};",
            f"static const uint32_t shared_sizes[] = {{{', '.join(map(str, self.shared_sizes))}}};",
            "static const PtxModule module = "
            f"{{globals, {len(self.globals)}, shared_sizes, {len(self.shared_sizes)}}};",
            "__attribute__((constructor)) static void register_kernels(void) {",
            *(self.registration(function) for function in self.module.functions if function.is_kernel),
            "}",
        ]
        return "\n".join(lines) + "\n"


def main() -> int:
    source, target = (Path(word) for word in sys.argv[1:])
    try:
        target.write_text(Translator(parse(source.read_text())).translate())
    except PtxError as error:
        print(f"{source}, {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
