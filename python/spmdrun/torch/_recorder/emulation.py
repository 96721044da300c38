"""Lets a script that was written for GPUs and 16-bit types run on the CPU in f64."""

import collections
import contextlib
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.pipelining import PipelineStage
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from spmdrun.torch._recorder import dataflow, precision, sync_batch_norm
from spmdrun.torch._recorder.calls import Calls
from spmdrun.torch._recorder.recorder import Recorder, wrap

TAKE_DEVICES = {torch.Tensor.to, torch._C._nn._parse_to}
# These give a type to bytes that are already there.
KEEP_TYPES = {torch.Tensor.view, torch.frombuffer, torch.asarray, torch.from_file}
# These read a tensor's memory without an operator.
READ_MEMORY = {torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.__repr__}
TENSOR_TYPES = ("FloatTensor", "HalfTensor", "BFloat16Tensor")
IS_CUDA = vars(torch._C.TensorBase)["is_cuda"].__get__
DEVICE_MEMORY = 80 << 30


def on_cpu(device: Any) -> Any:
    is_index = isinstance(device, int) and not isinstance(device, bool)
    return "cpu" if is_index or (isinstance(device, str | torch.device) and str(device).startswith("cuda")) else device


class EmulationMode(TorchFunctionMode):
    def __init__(self, recorder: Recorder, calls: Calls) -> None:
        super().__init__()
        self._recorder = recorder
        self._calls = calls

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in precision.CASTS:
            return args[0].double()
        if func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            return args[0]
        if func == IS_CUDA and self._recorder.sites.is_users(sys._getframe(1).f_code.co_filename):
            return True
        if func is torch.device and args and isinstance(args[0], int):
            return torch.device("cuda", args[0])
        if func in READ_MEMORY and not self._recorder.is_paused:
            with self._recorder.paused():
                read = dataflow.tensors_in(dataflow.local(args[0]))
                self._calls.check_use(read if type(args[0]) is torch.Tensor else [], [])
                dataflow.mark_live(value for tensor in read for value in dataflow.writers(tensor))
        if func in TAKE_DEVICES:
            first = 1 if func is torch.Tensor.to else 0
            args = [on_cpu(each) if i == first else each for i, each in enumerate(args)]
        if func is torch.Tensor.type and len(args) > 1 and any(name in str(args[1]) for name in TENSOR_TYPES):
            return args[0].double()
        if "device" in kwargs:
            kwargs["device"] = on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        if func not in KEEP_TYPES:
            args = [precision.widened(each) if isinstance(each, torch.dtype) else each for each in args]
            if "dtype" in kwargs:
                kwargs["dtype"] = precision.widened(kwargs["dtype"])
        return func(*args, **kwargs)


class Stream(contextlib.nullcontext[None]):
    """Work on the CPU is done at once, so streams and events have nothing to order."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    record = wait = wait_event = wait_stream = synchronize = _nothing

    def record_event(self, event: Any = None) -> Any:
        return event or self

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Any) -> float:
        return 1.0


def with_arguments(owner: object, name: str, change: Callable[[dict[str, Any]], object]) -> None:
    """Has `change` edit each call's arguments, by name."""
    signature = inspect.signature(getattr(owner, name))

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        change(bound.arguments)
        return original(*bound.args, **bound.kwargs)

    wrap(owner, name, call)


def _answer_as_a_gpu(recorder: Recorder, calls: Calls, gpus: int) -> None:
    """Only the user's own code is told of GPUs. Libraries go on seeing none."""
    properties = types.SimpleNamespace(name="CPU", major=9, minor=0, total_memory=DEVICE_MEMORY)
    answers: dict[str, Any] = {
        **dict.fromkeys(("is_available", "is_bf16_supported", "is_nccl_available"), True),
        **dict.fromkeys(("current_device", "current_device_index"), recorder.rank),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("set_device", "set_device_index", "empty_cache", "reset_peak_memory_stats"), None),
        **dict.fromkeys(("Stream", "Event", "stream", "current_stream", "default_stream", "device"), Stream()),
        **dict.fromkeys(("reset_max_memory_allocated", "set_per_process_memory_fraction", "ipc_collect"), None),
        **dict.fromkeys(("set_rng_state", "set_rng_state_all", "init"), None),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_rng_state_all": [],
        "memory_summary": "",
        "memory_stats": collections.defaultdict(int),
        "device_count": gpus,
        "current_accelerator": torch.device("cuda"),
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        "mem_get_info": (DEVICE_MEMORY, DEVICE_MEMORY),
        "synchronize": None,
    }

    def answer(name: str) -> Callable[..., Any]:
        def call(original: Any, *args: Any, **kwargs: Any) -> Any:
            if not recorder.sites.is_users(sys._getframe(2).f_code.co_filename):
                return original(*args, **kwargs)
            if name == "synchronize":
                calls.wait_for_all()
            return answers[name]

        return call

    for module in (torch.cuda, torch.accelerator):
        for name in answers.keys() & vars(module).keys():
            if isinstance(getattr(module, name), type):
                setattr(module, name, Stream)
            else:
                wrap(module, name, answer(name))
    wrap(torch.distributed, "is_nccl_available", answer("is_nccl_available"))
    vars(torch.cuda).update(dict.fromkeys(TENSOR_TYPES, torch.DoubleTensor), LongTensor=torch.LongTensor)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, lambda *args, **kwargs: None)
    setattr(torch.Tensor, "record_stream", lambda *args: None)  # noqa: B010


def install(recorder: Recorder, calls: Calls, gpus: int) -> EmulationMode:
    mode = EmulationMode(recorder, calls)
    torch.set_default_dtype(torch.float64)
    wrap(torch, "set_default_dtype", lambda original, dtype: original(precision.widened(dtype)))
    wrap(torch, "set_default_device", lambda original, device: original(on_cpu(device)))
    _answer_as_a_gpu(recorder, calls, gpus)
    with_arguments(DistributedDataParallel, "__init__", lambda named: named.update(device_ids=None, output_device=None))
    with_arguments(DeviceMesh, "__init__", lambda named: named.update(device_type="cpu"))
    with_arguments(torch.autocast, "__init__", lambda named: named.update(device_type="cpu", enabled=False))
    with_arguments(torch.GradScaler, "__init__", lambda named: named.update(enabled=False))
    with_arguments(PipelineStage, "__init__", lambda named: named.update(device=torch.device("cpu")))
    with_arguments(
        FullyShardedDataParallel,
        "__init__",
        lambda named: named.update(device_id=torch.device("cpu"), sync_module_states=False),
    )
    sync_batch_norm.install()

    class Generator(torch.Generator):
        def __new__(cls, device: Any = "cpu") -> Any:
            return super().__new__(cls, on_cpu(device))

    class AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, torch._C.Generator)

    setattr(torch, "Generator", AnyGenerator("Generator", (Generator,), {}))  # noqa: B010

    def new_parameter(original: Any, cls: type, data: Any = None, *args: Any, **kwargs: Any) -> Any:
        parameter = original(cls, precision.widened(data), *args, **kwargs)
        if not recorder.is_paused and type(dataflow.local(parameter)) in (torch.Tensor, cls):
            dataflow.mark_parameter(parameter)
        return parameter

    wrap(torch.nn.Parameter, "__new__", new_parameter)

    # A function mode is off inside the call that it handles, and backward() runs the user's code too.
    def run_backward(original: Any, *args: Any, **kwargs: Any) -> Any:
        with mode:
            return original(*args, **kwargs)

    wrap(torch.autograd, "_engine_run_backward", run_backward)
    return mode
