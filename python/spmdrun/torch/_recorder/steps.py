"""Records the gradients and weights at each optimizer step, and stops the script after the last one that is needed."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections import Counter
from types import FrameType
from typing import Any, NoReturn

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from spmdrun.torch._recorder import dataflow, unreached
from spmdrun.torch._recorder.calls import Calls
from spmdrun.torch._recorder.inputs import Inputs
from spmdrun.torch._recorder.log import Json
from spmdrun.torch._recorder.marks import Marks
from spmdrun.torch._recorder.recorder import Location, Recorder, wrap


def parameters_of(optimizer: Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def hyperparameters(group: dict[str, Any]) -> dict[str, Any]:
    """Those that scripts scale by the world size."""
    return {name: group[name] for name in ("lr", "weight_decay", "eps", "momentum", "betas") if name in group}


class Steps:
    def __init__(self, recorder: Recorder, calls: Calls, inputs: Inputs, marks: Marks) -> None:
        self._recorder = recorder
        self._calls = calls
        self._inputs = inputs
        self._marks = marks
        self._modules: list[weakref.ref[torch.nn.Module]] = []
        self._counts: Counter[Optimizer] = Counter()
        self._idle_steps: Counter[Optimizer] = Counter()  # with a learning rate of 0
        self._made: dict[Optimizer, int] = {}  # the site of each that has yet to step
        self._indices: dict[torch.Tensor, int] = {}  # of the parameters, in the recording
        self._names: dict[torch.Tensor, str] = {}
        self._depth = 0  # ZeroRedundancyOptimizer steps another optimizer inside its own step
        self._gradients: dict[torch.Tensor, int | None] = {}
        self._calls_before = 0
        self._replaced: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._last_needed = 0
        request = recorder.request
        needed = [each.data for each in inputs.exchange("last step", 0).values()]
        self._last_step = max(request.steps, *needed) if needed else request.steps + request.further_steps

    def install(self) -> None:
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        wrap(torch.nn.Module, "__init__", self._new_module)
        wrap(Optimizer, "add_param_group", self._add_param_group)
        threading.Thread(target=self._stop_when_asked, daemon=True).start()

    def _stop_when_asked(self) -> None:
        """A rank that takes no steps itself is left waiting in gloo once the others have been stopped."""
        request = self._recorder.request.path(self._recorder.rank, "stop")
        while not os.access(request, os.F_OK):
            time.sleep(0.1)
        self.end("stopped")

    def end(self, how: str) -> NoReturn:
        with self._recorder.paused():
            self._inputs.exchange("last step", max(self._last_needed, self._marks.last_output_step))
            self._inputs.save()
        self._recorder.log.end(how, step=self._recorder.step)

    def _record_unreached(self) -> None:
        log, sites = self._recorder.log, self._recorder.sites
        for optimizer, site in self._made.items():
            if any(each not in self._indices for each in parameters_of(optimizer)):
                log.write("unreached", what="optimizer", site=site)
        for file, line in unreached.output_marks(sites):
            log.write("unreached", what="output", site=sites.at_line(file, line))

    def _new_module(self, original: Any, module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        self._modules.append(weakref.ref(module))

    def _add_param_group(self, original: Any, optimizer: Optimizer, param_group: dict[str, Any]) -> None:
        original(optimizer, param_group)
        if optimizer not in self._counts:
            self._made.setdefault(optimizer, self._recorder.sites.here().index)
        for parameter in optimizer.param_groups[-1]["params"]:
            dataflow.mark_parameter(parameter)

    def _find_names(self) -> None:
        """A parameter's longest path in any module, or else a variable that holds it."""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if self._recorder.sites.is_users(frame.f_code.co_filename):
                for name, value in frame.f_locals.items():
                    if isinstance(value, torch.Tensor):
                        self._names.setdefault(value, name)
            frame = frame.f_back
        paths: dict[torch.Tensor, str] = {}
        for module in (reference() for reference in self._modules):
            if module is not None and not isinstance(module, DistributedDataParallel):
                for name, parameter in module.named_parameters():
                    paths[parameter] = max(
                        paths.get(parameter, ""), name, key=lambda path: (path.count("."), len(path))
                    )
        self._names |= paths

    def _is_compared(self, optimizer: Optimizer) -> bool:
        # A warm-up often starts from a learning rate of 0. Such a step leaves the next one nothing new to show.
        return self._counts[optimizer] - self._idle_steps[optimizer] < self._recorder.request.steps

    def _record(self, parameter: torch.Tensor, tensor: torch.Tensor, role: str, location: Location) -> int | None:
        self._calls.check_use(dataflow.tensors_in(tensor) if type(tensor) is torch.Tensor else [], [])
        name = self._names[parameter] + (".grad" if role == "gradient" else "")
        return self._recorder.record_compared(name, "", location, tensor, role)

    def _record_gradients(self, optimizer: Optimizer, location: Location) -> None:
        self._gradients = {
            parameter: self._record(parameter, parameter.grad, "gradient", location)
            for parameter in parameters_of(optimizer)
            if parameter.grad is not None
        }

    def _record_parameters(self, optimizer: Optimizer, location: Location) -> None:
        new = [parameter for parameter in parameters_of(optimizer) if parameter not in self._indices]
        if new:
            self._find_names()
        for parameter in new:
            index = self._indices.setdefault(parameter, len(self._indices))
            self._names.setdefault(parameter, f"parameter {index}")
            marked = self._marks.positions.get(id(parameter), {})
            positions = [{"rank": rank, **self._recorder.log.tensor(each)} for rank, each in marked.items()]
            initial = self._record(parameter, parameter, "initial", location)
            self._recorder.log.write("parameter", initial=initial, positions=positions)

    def _before_step(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._depth += 1
        self._made.pop(optimizer, None)
        if self._depth > 1:
            return
        if self._counts[optimizer] >= self._last_step:
            self._record_unreached()
            self.end("stopped")
        recorder = self._recorder
        location = recorder.locate()
        with recorder.paused():
            if self._is_compared(optimizer):
                self._record_parameters(optimizer, location)
                self._record_gradients(optimizer, location)
            self._take_hyperparameters(optimizer, location)
        self._calls_before = self._calls.count
        # A closure computes the gradients inside the step.
        recorder.is_in_optimizer = not any(map(callable, (*args[1:], *kwargs.values())))

    def _take_hyperparameters(self, optimizer: Optimizer, location: Location) -> None:
        """`lr * world_size` changes the weights on purpose, so one device steps as the first rank does."""
        own = [hyperparameters(group) for group in optimizer.param_groups]
        own = [{name: float(v) if isinstance(v, torch.Tensor) else v for name, v in each.items()} for each in own]
        saved = self._inputs.exchange(self._recorder.next_key("hyperparameters", type(optimizer).__name__), own)
        wanted = next((each.data for each in saved.values() if len(each.data) == len(own)), own)
        self._replaced = []
        for group, before, after in zip(optimizer.param_groups, own, wanted, strict=True):
            changed = [name for name in before if after.get(name, before[name]) != before[name]]
            self._replaced.append((group, {name: group[name] for name in changed}))
            for name in changed:
                group[name] = after[name]
                texts = {"own": str(before[name]), "taken": str(after[name])}
                self._recorder.log.write(
                    "hyperparameter", name=name, site=location.site.index, step=self._recorder.step, **texts
                )

    def _after_step(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._depth -= 1
        if self._depth > 0:
            return
        recorder = self._recorder
        had_closure, recorder.is_in_optimizer = not recorder.is_in_optimizer, False
        is_idle = all(group.get("lr", 1) == 0 for group in optimizer.param_groups)
        for group, before in self._replaced:
            group.update(before)
        if self._is_compared(optimizer):
            communicates = self._calls.count > self._calls_before and not had_closure
            location = recorder.locate()
            with recorder.paused():
                if had_closure:
                    self._record_gradients(optimizer, location)
                for parameter in parameters_of(optimizer):
                    fields: Json = {"gradient": self._gradients.get(parameter), "communicates": communicates}
                    fields["weights"] = self._record(parameter, parameter, "weights", location)
                    recorder.log.write("update", parameter=self._indices[parameter], is_idle=is_idle, **fields)
            self._last_needed = recorder.step + 1
            self._idle_steps[optimizer] += is_idle
        self._counts[optimizer] += 1
        recorder.step = max(self._counts.values())
        recorder.is_detailed = any(map(self._is_compared, self._counts))
