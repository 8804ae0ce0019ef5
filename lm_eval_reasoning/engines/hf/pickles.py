"""Files written by `torch.save`, read so that none of their code runs."""

import pickle
import re
import struct
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._weights_only_unpickler import Unpickler

from lm_eval_reasoning.errors import UserError

# Training statistics that checkpoints keep beside their weights.
_BOOKKEEPING = [
    *(f"fairseq.meters.{kind}Meter" for kind in ("Average", "Stopwatch", "Time")),
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.dtype",
]
_DAMAGED = (pickle.UnpicklingError, struct.error, EOFError, OSError, RuntimeError)
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class _Discarded:
    """Takes the place of a pickled object that nothing reads."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_pickle(path: Path, *required: str) -> dict[str, Any]:
    """The file must have these entries."""
    allowed: list[Any] = [Namespace, *((_Discarded, name) for name in _BOOKKEEPING)]
    try:
        with torch.serialization.safe_globals(allowed):
            if zipfile.is_zipfile(path):
                saved = torch.load(path, "cpu", weights_only=True, mmap=True)
            else:
                saved = _read_unzipped(path)
    except (*_DAMAGED, *_MISSHAPEN) as error:
        if named := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise UserError(
                f"{path} holds a pickled {named[1]}, and loading that could run any code. "
                "Save the checkpoint again with only its tensors and arguments."
            ) from None
        raise UserError(
            f"{path} cannot be read as a torch checkpoint. Check the path, unpack it if it is an "
            "archive, or download it again."
        ) from None
    if not isinstance(saved, dict):
        raise UserError(f"{path} holds no named weights. Check the path.")
    if absent := {*required} - saved.keys():
        raise UserError(f"{path} is another kind of checkpoint: it lacks '{min(absent)}'.")
    return saved


def _read_unzipped(path: Path) -> Any:
    """The format before torch 1.6, as DPR and kNN-LM were published in.

    `torch.load` reads it only without restrictions. It is five pickles (a magic number, a version,
    the machine, the content, the storages' keys), and then each storage's length and bytes.
    """
    storages = _Storages(path.stat().st_size)
    with path.open("rb") as file:

        def unpickled() -> Any:
            reader: Any = Unpickler(file, encoding="utf-8")
            reader.persistent_load = storages.find
            return reader.load()

        if unpickled() != torch.serialization.MAGIC_NUMBER:
            raise ValueError("another format")
        _, _, saved, keys = (unpickled() for _ in range(4))
        if sorted(keys) != sorted(storages.buffers):
            raise ValueError("a storage is missing")
        for buffer in map(storages.buffers.__getitem__, keys):
            length = int.from_bytes(file.read(8), "little")
            if length != len(buffer) or file.readinto(buffer.data) != buffer.nbytes:
                raise ValueError("a storage is cut off")
    return saved


class _Storages:
    """Memory that tensors point into while they are unpickled. It is filled afterwards."""

    def __init__(self, most_bytes: int) -> None:
        self._bytes_left = most_bytes
        # [elements, bytes of one]. torch cannot resize them, so no tensor reaches past the end.
        self.buffers: dict[str, NDArray[np.uint8]] = {}

    def find(self, reference: tuple[Any, ...]) -> Any:
        _, kind, key, _, length, view = reference
        if view is not None:
            raise ValueError("torch 0.3 or older")
        if key not in self.buffers:
            self._bytes_left -= length * kind.dtype.itemsize
            if self._bytes_left < 0:
                raise ValueError("larger than its file")
            self.buffers[key] = np.zeros((length, kind.dtype.itemsize), np.uint8)
        memory = torch.from_numpy(self.buffers[key]).untyped_storage()
        typed: Any = torch.TypedStorage
        return typed(wrap_storage=memory, dtype=kind.dtype, _internal=True)
