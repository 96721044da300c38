"""One process's recording: a line of JSON for each event, and its tensors as f64 in a second file."""

import ctypes
import io
import json
import os
import signal
import threading
from pathlib import Path
from typing import Any, NoReturn

import torch

Json = dict[str, Any]
BYTES_PER_ELEMENT = 8


class RecordingFile(io.FileIO):
    """An OSError would reach the script, and be taken for a mistake of its own."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            os._exit(os.EX_IOERR)


class Log:
    def __init__(self, events: Path, tensors: Path, max_bytes: int, max_events: int) -> None:
        self._events = io.TextIOWrapper(io.BufferedWriter(RecordingFile(events, "w")), "utf-8", "replace")
        self._tensors = io.BufferedWriter(RecordingFile(tensors, "w"))
        self._lock = threading.RLock()
        self._bytes = 0
        self._max_bytes = max_bytes
        self._events_left = max_events
        self.last_site: int | None = None  # where a recording that is too big is refused

    def write(self, event: str, **fields: Any) -> None:
        """A field that is None or False is left out."""
        kept = {name: value for name, value in fields.items() if value is not None and value is not False}
        with self._lock:
            self._events.write(json.dumps({"event": event, **kept}, ensure_ascii=False, separators=(",", ":")) + "\n")
        self._events_left -= 1
        if self._events_left == 0:
            self.end("too_many_events", site=self.last_site)

    def flush(self) -> None:
        self._events.flush()

    def require_room(self, elements: int) -> None:
        if self._bytes + elements * BYTES_PER_ELEMENT > self._max_bytes:
            self.end("too_many_bytes", site=self.last_site)

    def tensor(self, tensor: torch.Tensor) -> Json:
        self.require_room(tensor.numel())
        tensor = tensor.detach()
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        data = tensor.resolve_neg().to(torch.float64).contiguous()
        if data._is_zerotensor():
            data = torch.zeros(data.shape, dtype=torch.float64)
        size = data.numel() * BYTES_PER_ELEMENT
        with self._lock:
            entry = {"shape": list(data.shape), "offset": self._bytes, "is_float": tensor.is_floating_point()}
            if size > 0:
                self._tensors.write((ctypes.c_char * size).from_address(data.data_ptr()))
            self._bytes += size
        return entry

    def end(self, how: str, **fields: Any) -> NoReturn:
        """The process stays until the server ends it: its peers would take a closed socket for an error of theirs."""
        self._events_left = -1
        self._tensors.flush()
        self.write("end", how=how, **fields)
        self.flush()
        while True:
            signal.pause()
