"""Telling one checkpoint from another."""

from pathlib import Path

import xxhash
from huggingface_hub import try_to_load_from_cache

_MARKER_FILES = ("config.json", "adapter_config.json", "tokenizer_config.json")


def checkpoint_fingerprint(name: str, revision: str | None = None, subfolder: str = "") -> str:
    """The hash of a local checkpoint's files, or the commit of a hub checkpoint that is loaded."""
    path = Path(name, subfolder)
    if path.exists():
        hasher = xxhash.xxh3_128()
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            # A store or a log may lie beside the weights, and changes with every run.
            if file.is_file() and (file == path or _is_model_file(file)):
                with file.open("rb") as stream:
                    while block := stream.read(2**24):
                        hasher.update(block)
        return hasher.hexdigest()
    for marker in _MARKER_FILES:
        cached = try_to_load_from_cache(name, str(Path(subfolder, marker)), revision=revision)
        if isinstance(cached, str):
            parts = Path(cached).parts
            return f"{name}/{subfolder}@{parts[-parts[::-1].index('snapshots')]}"
    return f"{name}/{subfolder}@{revision}"


def _is_model_file(file: Path) -> bool:
    weights = file.suffix in (".safetensors", ".bin", ".gguf", ".pt", ".pth", ".model")
    return weights or any(word in file.name for word in ("config", "token", "vocab", "merges"))
