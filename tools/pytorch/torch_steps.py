"""Evaluates a program's expressions and steps with PyTorch. It knows nothing of placements."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from torch_maths import DTYPES, MATHS

Names = dict[str, Any]

CONSTANTS = {"inf": math.inf, "true": True, "false": False, "same": "same", "valid": "valid", **DTYPES}
WORD_OPTIONS = {"axis", "op", "grad", "approximate", "reduction"}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def words(node: ast.expr) -> Any:
    return [words(item) for item in node.elts] if isinstance(node, ast.List) else ast.unparse(node)


class Interpreter:
    def __init__(self, program: dict[str, Any], more_functions: dict[str, Callable[..., Any]]) -> None:
        self.functions = MATHS | more_functions
        self.params: Names = {}
        for name, expression in program.get("params", {}).items():
            self.params[name] = self.evaluate(expression, {})
        for signature, steps in program.get("functions", {}).items():
            name, _, parameters = signature.rstrip(")").partition("(")
            self.functions[name] = functools.partial(self.call, parameters.replace(",", " ").split(), steps)

    def call(self, parameters: list[str], steps: list[Names], /, *arguments: Any, **options: Any) -> Any:
        names = dict(zip(parameters, arguments, strict=False)) | options
        self.run(steps, names)
        return names["return"]

    def run(self, steps: list[Names], names: Names) -> None:
        for step in steps:
            if "repeat" in step:
                for index in range(self.evaluate(step["repeat"], names)):
                    names[step.get("as", "")] = index
                    self.run(step["steps"], names)
            elif "per_rank" in step:
                self.run(step["per_rank"], names)
            else:
                [(target, expression)] = step.items()
                value = self.evaluate(expression, names)
                targets = target.replace(",", " ").split()
                names.update(zip(targets, [value] if len(targets) == 1 else value, strict=True))

    def evaluate(self, expression: Any, names: Names) -> Any:
        return self.value_of(ast.parse(str(expression), mode="eval").body, CONSTANTS | self.params | names)

    def value_of(self, node: ast.expr, names: Names) -> Any:
        of = functools.partial(self.value_of, names=names)
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return names[name]
            case ast.List(items) | ast.Tuple(items):
                return [of(item) for item in items]
            case ast.Attribute(x, "T" | "mT" as name):
                return getattr(of(x), name)
            case ast.Slice(start, stop, step):
                return slice(*(part and of(part) for part in (start, stop, step)))
            case ast.Subscript(items, ast.Tuple(indices)):
                return of(items)[tuple(map(of, indices))]
            case ast.Subscript(items, index):
                return of(items)[of(index)]
            case ast.UnaryOp(symbol, x):
                return OPERATORS[type(symbol)](of(x))
            case ast.BinOp(a, symbol, b) | ast.Compare(a, [symbol], [b]):
                return OPERATORS[type(symbol)](of(a), of(b))
            case ast.Call(ast.Name("assume"), [x, *_]):
                return of(x)
            case ast.Call(ast.Name("rank" | "size" as name), [axis]):
                return self.functions[name](words(axis))
            case ast.Call(ast.Name(name), arguments, keywords) if name in self.functions:
                options = {str(k.arg): words(k.value) if k.arg in WORD_OPTIONS else of(k.value) for k in keywords}
                return self.functions[name](*map(of, arguments), **options)
        raise NotImplementedError(f"there is no PyTorch translation of {ast.unparse(node)}")
