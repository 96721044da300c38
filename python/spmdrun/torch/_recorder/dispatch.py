"""Sees every operation below autograd, and records what it read and wrote."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from spmdrun.torch._recorder import dataflow, precision, signatures
from spmdrun.torch._recorder.calls import Calls
from spmdrun.torch._recorder.dataflow import Value, tensors_in
from spmdrun.torch._recorder.inputs import Inputs
from spmdrun.torch._recorder.recorder import Location, Operands, Recorder

# Draws that take their shape from a tensor, and those that are given it, as a batch of data is.
SHAPED_DRAWS = {
    *("uniform_", "normal_", "bernoulli_", "random_", "exponential_", "geometric_", "cauchy_", "log_normal_"),
    *("rand_like", "randn_like", "randint_like", "bernoulli", "multinomial", "poisson", "binomial"),
    *("_standard_gamma", "_sample_dirichlet"),
}
SIZED_DRAWS = {"rand", "randn", "randint", "randperm", "normal"}
OVERWRITES = {"copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"} | {
    name for name in SHAPED_DRAWS if name.endswith("_")
}
VIEWS = {"_unsafe_view", "lift_fresh", "record_stream", "_wrap_tensor_autograd"}
MOVES = {
    *("copy_", "_foreach_copy_", "clone", "_to_copy", "cat", "stack", "constant_pad_nd", "roll", "flip", "repeat"),
    *("index", "index_select", "gather", "slice_backward", "select_backward", "split_with_sizes_copy"),
    *("_chunk_cat", "chunk_cat", "all_gather_copy_in"),
}


@dataclass(frozen=True)
class Operator:
    name: str
    arguments: list[str]
    written: set[str]
    unread: set[str]  # it overwrites these, or takes only their shape
    is_view: bool

    def factor(self, named: dict[str, Any]) -> float | None:
        """The Python number that it multiplies by, if it does."""
        number, name = named.get("other"), self.name.rstrip("_")
        if not isinstance(number, int | float) or not 1e-300 < abs(number) < 1e300 or name not in ("mul", "div"):
            return None
        return float(number) if name == "mul" else 1 / number

    @staticmethod
    @cache
    def of(func: Any) -> Operator:
        name = func._schema.name.partition("::")[2]
        arguments = func._schema.arguments
        written = {each.name for each in arguments if each.alias_info is not None and each.alias_info.is_write}
        unread = {each.name for each in arguments if each.name in written and (each.kwarg_only or name in OVERWRITES)}
        if name.endswith("_like") or name.startswith("new_") or name in ("nll_loss_backward", "nll_loss2d_backward"):
            unread.add("self")
        is_view = func.is_view or name in VIEWS or torch.Tag.inplace_view in func.tags
        return Operator(name, [each.name for each in arguments], written, unread, is_view)


def is_wrapper(kind: type) -> bool:
    return getattr(kind, "__torch_dispatch__", None) is not torch.Tensor.__torch_dispatch__


class RecordingMode(TorchDispatchMode):
    def __init__(self, recorder: Recorder, calls: Calls, inputs: Inputs) -> None:
        super().__init__()
        self._recorder = recorder
        self._calls = calls
        self._inputs = inputs

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Dynamo is off, and its wrapper would double the time

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # DTensor works out shapes on fake tensors.
        if FakeTensor in types or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if self._recorder.is_detailed and not self._recorder.is_paused:
                self._recorder.note_autograd_node()
            if any(map(is_wrapper, types)):
                return NotImplemented  # so that its local operations and its collectives come here
            if func.namespace in signatures.NAMESPACES:
                return self._calls.dispatch(func, args, kwargs)
            operator = Operator.of(func)
            if operator.is_view:
                return self._view(operator, func(*args, **kwargs))
            named = dict(zip(operator.arguments, args, strict=False)) | kwargs
            originals = dict(named)
            precision.promote(named, operator.written)
            arguments = list(named.values())[: len(args)], {key: named[key] for key in kwargs}
            if self._recorder.is_paused:
                return func(*arguments[0], **arguments[1])
            return self._run(operator, originals, lambda: func(*arguments[0], **arguments[1]))

    def _view(self, operator: Operator, result: Any) -> Any:
        if operator.name != "lift_fresh":
            return result
        result = precision.widened(result)
        if dataflow.has_memory(result) and not self._recorder.is_paused:
            dataflow.memory_of(result).origin = self._recorder.sites.here().index
        return result

    def _run(self, operator: Operator, named: dict[str, Any], run: Any) -> Any:
        recorder = self._recorder
        read = {key: found for key, each in named.items() if key not in operator.unread and (found := tensors_in(each))}
        written = tensors_in([named.get(key) for key in operator.arguments if key in operator.written])
        is_draw = operator.name in SHAPED_DRAWS or operator.name in SIZED_DRAWS
        location = recorder.locate() if recorder.is_detailed or is_draw else None
        self._calls.check_use([tensor for tensors in read.values() for tensor in tensors], written)
        # A huge model is refused before its weights are filled in.
        if location is not None and isinstance(named.get("size"), list) and not operator.name.startswith("empty"):
            recorder.log.require_room(math.prod(named["size"]))
        if location is not None and not recorder.is_in_optimizer:
            recorder.log.require_room(sum(tensor.numel() for tensor in written))
        operands = {key: [recorder.read(tensor) for tensor in tensors] for key, tensors in read.items()}
        if location is not None and not written:
            self._record_data(read, operands, location)
        stream = self._inputs.stream_of(named.get("generator")) if is_draw else 0
        result = run()

        every = [each for group in operands.values() for each in group]
        if not isinstance(result, torch.Tensor | list | tuple | None):
            dataflow.mark_live(value for each in every for value in each.values)
        models = tensors_in(named.get("self")) if "self" in operator.unread and not written else []
        is_like_trained = any(self._is_trained(tensor) for tensor in models)
        fresh = [tensor for tensor in tensors_in(result) if not any(tensor is each for each in written)]
        for tensor in fresh:
            memory = dataflow.memory_of(tensor)
            memory.is_external, memory.is_trained = False, is_like_trained
        if "empty" in operator.name:
            return result
        outputs = written + fresh
        for i, tensor in enumerate(outputs):
            # Each tensor of a foreach operation's list is made from those at its own place in the others.
            own = every
            if operator.name.startswith(("_foreach_", "_fused_")):
                own = [group[i % len(group)] for group in operands.values()]
            elif operator.name.startswith("nll_loss") and i == 1:  # the count of labels
                own = operands["target"]
            value = self._value(tensor, own)
            if location is not None and is_draw:
                is_sized = operator.name in SIZED_DRAWS and not written and not every
                result = self._inputs.draw(value, operator.name, location, tensor, stream, is_sized)
                dataflow.memory_of(result).is_external = False
                tensor = result
            elif location is not None:
                self._record(value, operator, location, tensor, own, operator.factor(named))
            dataflow.write(tensor, value)
        return result

    @staticmethod
    def _is_trained(tensor: torch.Tensor) -> bool:
        return tensor.requires_grad or any(value.is_trained for value in dataflow.writers(tensor))

    @staticmethod
    def _value(tensor: torch.Tensor, operands: list[Operands]) -> Value:
        memory = dataflow.memory_of(tensor)
        values = [value for each in operands for value in each.values]
        if memory.is_parameter:
            for value in dataflow.ancestors(values, lambda each: not each.is_trained and not each.initializes):
                value.initializes = True
        is_trained = memory.is_parameter or memory.is_trained or any(each.is_trained for each in operands)
        return Value(values, is_trained, initializes=memory.is_parameter)

    def _record(
        self,
        value: Value,
        operator: Operator,
        location: Location,
        tensor: torch.Tensor,
        operands: list[Operands],
        factor: float | None,
    ) -> None:
        recorder = self._recorder
        # The arithmetic of PyTorch's own optimizers is a third of all values, and explains nothing.
        is_kept = not recorder.is_in_optimizer or recorder.sites.is_users(location.site.caller)
        recorder.record(
            value,
            operator.name,
            recorder.next_key(location.key, operator.name, recorder.step),
            location,
            tensor if is_kept else None,
            factor=factor,
            computes=operator.name not in MOVES,
            reads_part=any(each.has_part for each in operands),
            writes_parameter=dataflow.memory_of(tensor).is_parameter,
        )

    def _record_data(
        self, read: dict[str, list[torch.Tensor]], operands: dict[str, list[Operands]], location: Location
    ) -> None:
        """Views have no record. But where data meets the model, it matters which rows a view has picked."""
        recorder = self._recorder
        if location.is_backward or location.is_plumbing or recorder.is_in_optimizer:
            return
        if not any(each.is_trained for group in operands.values() for each in group):
            return
        for name, tensors in read.items():
            for tensor, operand in zip(tensors, operands[name], strict=True):
                if operand.values and not operand.is_trained and tensor.numel() > 1:
                    value = Value(operand.values)
                    key = recorder.next_key(location.key, name, recorder.step)
                    recorder.record(value, "input", key, location, tensor, role="data", reads_part=operand.has_part)
                    operand.values, operand.has_part = [value], False
