"""Hash the arrays and files that hold a model's weights, in bounded time."""

import hashlib
import mmap
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

WEIGHT_ENDINGS = (
    *(".npy", ".npz", ".mat", ".pt", ".pth", ".pt2", ".ckpt", ".bin", ".safetensors", ".onnx"),
    *(".h5", ".keras", ".tflite", ".joblib", ".pkl", ".pickle", ".skops"),
)
FULL_BYTES, SAMPLES = 2**30, 2**12
# In an ONNX file, the entry that names a tensor's data file, up to the length of that name.
EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


class Hasher:
    """Builds one key from text, arrays and files.

    It reads `FULL_BYTES` in full. Of any array or file that no longer fits in that allowance, it
    reads `SAMPLES` evenly spaced values. The key depends on content alone, never on time or paths.
    """

    def __init__(self) -> None:
        self._digest, self._left = hashlib.sha256(), FULL_BYTES

    @property
    def key(self) -> str:
        return self._digest.hexdigest()[:16]

    def text(self, *parts: object) -> None:
        self._digest.update(ascii(parts).encode())

    def array(self, values: np.ndarray) -> None:
        if values.dtype.names:  # the bytes between a record's fields are arbitrary
            for name in values.dtype.names:
                self.array(values[name])
            return
        self.text(values.dtype.str, values.shape)
        if not self._can_afford(values.nbytes):
            values = values.flat[_spaced(values.size)]
        self._digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)

    def tensor(self, values: Tensor) -> None:
        if torch.nn.parameter.is_lazy(values) or values.is_meta:
            return
        values = values.detach()
        values = values.dequantize() if values.is_quantized else values.to_dense()
        self.text(str(values.dtype), tuple(values.shape))
        if not self._can_afford(values.nbytes):
            values = values.take(torch.from_numpy(_spaced(values.numel())).to(values.device))
        flat = values.cpu().resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
        self._digest.update(flat.view(torch.uint8).numpy().data)

    def file(self, path: Path) -> None:
        """Add a file, with its external data if it is ONNX. A missing or empty one adds nothing."""
        with suppress(OSError, ValueError):
            if path.is_file():
                for one in (path, *_external_data(path)):
                    self.array(np.memmap(one, np.uint8, "r"))

    def _can_afford(self, size: int) -> bool:
        if size > max(self._left, 8 * SAMPLES):
            return False
        self._left -= size
        return True


def weights_key(path: Path) -> str:
    """Return a key for a model file, and for the data files that an ONNX file refers to."""
    hasher = Hasher()
    hasher.file(path)
    return hasher.key


def _spaced(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, SAMPLES).astype(np.int64)


def _external_data(path: Path) -> list[Path]:
    if path.suffix.lower() != ".onnx":
        return []
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in EXTERNAL_DATA.finditer(content):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(match[1]))
            names.add(content[match.end() : match.end() + length].decode(errors="replace"))
    return [path.parent / name for name in sorted(names) if (path.parent / name).is_file()]
