"""Arrays and tensors as safetensors files for the executable, and its outputs as arrays."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

# Without this, the executable converts a file's floats to the program's default type.
METADATA = {"spmdrun": "keep_dtypes"}

# The names of the types that the executable reads. NumPy has the last three through the ml_dtypes package.
INPUT_TYPES = (
    *(
        "float64",
        "float32",
        "float16",
        "bool",
        "int64",
        "int32",
        "int16",
        "int8",
        "uint64",
        "uint32",
        "uint16",
        "uint8",
    ),
    *("bfloat16", "float8_e4m3fn", "float8_e5m2"),
)


def write_inputs(inputs: Mapping[str, Any], folder: Path) -> list[str]:
    """Returns the values for `--input`."""
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs is a dict from names to arrays, not a {type(inputs).__name__}")
    arrays_file, tensors_file = folder / "numpy.safetensors", folder / "torch.safetensors"
    arrays: dict[str, NDArray[Any]] = {}
    tensors: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for key, value in inputs.items():
        root = _indexed(str(key))
        for name, leaf in _leaves(root, value):
            if name in arrays or name in tensors:
                raise ValueError(f"the input {name} is given twice")
            if isinstance(leaf, str | os.PathLike):
                sources[name] = os.fspath(leaf)
            elif isinstance(leaf, np.ndarray | np.generic):
                arrays[name] = _plain_array(name, leaf)
                sources[name] = f"{arrays_file}:{name}"
            elif "torch" in sys.modules and isinstance(leaf, sys.modules["torch"].Tensor):
                tensors[name] = _plain_tensor(name, leaf)
                sources[name] = f"{tensors_file}:{name}"
            else:
                raise TypeError(
                    f"the input {name} is of type {type(leaf).__name__}. Give a NumPy array or a torch tensor: "
                    "numpy.array converts a number, or nested lists of numbers, to an array."
                )
        # Each leaf's own option is refused if the program lacks the leaf, and this one if the caller has left one out.
        sources.setdefault(root, f"{tensors_file if tensors else arrays_file}:{root}")
    if sources:
        safetensors.numpy.save_file(arrays, arrays_file, METADATA)
    if tensors:
        from safetensors.torch import save_file

        save_file(tensors, tensors_file, METADATA)
    return [f"{name}={source}" for name, source in sources.items()]


def _indexed(name: str) -> str:
    """A state_dict's `layers.3.up` is the program's `layers[3].up`."""
    return re.sub(r"\.(\d+)\b", r"[\1]", name)


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for field, item in value.items():
            yield from _leaves(_indexed(f"{name}.{field}"), item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item)
    else:
        yield name, value


def _require_type(name: str, type_name: str) -> None:
    if type_name not in INPUT_TYPES:
        raise TypeError(
            f"the input {name} has elements of type {type_name}, which spmdrun does not support. "
            "Convert it to a float of at most 64 bits, an integer or a bool."
        )


def _plain_array(name: str, array: NDArray[Any] | np.generic) -> NDArray[Any]:
    _require_type(name, array.dtype.name)
    # safetensors writes an array's memory in storage order, whatever its strides are.
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def _plain_tensor(name: str, tensor: Any) -> Any:
    torch = sys.modules["torch"]
    _require_type(name, str(tensor.dtype).removeprefix("torch."))
    tensor = tensor.detach()
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_meta:
        raise TypeError(
            f"the input {name} is not a plain dense tensor with values. "
            "Give the whole tensor, for example from a DTensor's full_tensor() or a sparse tensor's to_dense()."
        )
    # A copy, because safetensors refuses tensors that share memory.
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)


def _from_bf16(data: bytes) -> NDArray[np.float32]:
    return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)


def _from_f8e5m2(data: bytes) -> NDArray[np.float32]:
    return (np.frombuffer(data, np.uint8).astype(np.uint16) << 8).view(np.float16).astype(np.float32)


def _from_f8e4m3(data: bytes) -> NDArray[np.float32]:
    bits = np.frombuffer(data, np.uint8).astype(np.uint16)
    # In the fields of an f16, whose exponent's bias is 8 more, the bits stand for 1/256 of their value.
    values = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16).astype(np.float32) * np.float32(256)
    values[bits & 0x7F == 0x7F] = np.nan
    return values


# NumPy lacks these types, and float32 holds all of their values exactly.
WIDENED: dict[str, Callable[[bytes], NDArray[np.float32]]] = {
    "BF16": _from_bf16,
    "F8_E5M2": _from_f8e5m2,
    "F8_E4M3": _from_f8e4m3,
}
NUMPY_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "I64": "i8", "I32": "i4", "I8": "i1", "U8": "u1", "BOOL": "?"}


def read_outputs(path: Path) -> dict[str, NDArray[Any]]:
    outputs = {}
    for name, stored in safetensors.deserialize(path.read_bytes()):
        dtype, data = stored["dtype"], stored["data"]
        flat = WIDENED[dtype](data) if dtype in WIDENED else np.frombuffer(data, NUMPY_TYPES[dtype])
        outputs[name] = flat.reshape(stored["shape"])
    return outputs
