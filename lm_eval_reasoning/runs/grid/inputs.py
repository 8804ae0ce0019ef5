"""The local files that settings name, and whether they have changed."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from tqdm import tqdm

from lm_eval_reasoning.data.settings import read_settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import CONFIGS
from lm_eval_reasoning.files import digest as full_digest

# Under these names, a word that happens to be a file's name is no input.
_NO_INPUT = re.compile(
    r"backend|cache_dir|data|device|download_dir|dtype|name|offload_folder|revision|split|store"
    r"|subfolder|system|task|until|.*_string|.*_token"
)
# What runs leave beside their inputs.
_BY_PRODUCT = re.compile(
    r"\..*|__pycache__|grid\.json|cache-.*\.arrow|.*\.(lock|log|sqlite|sqlite-journal)"
)


def digest(*parts: Any) -> str:
    """Short enough for a folder's name."""
    return full_digest(*parts)[:12]


def _named_values(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every value at any depth, containers too, with the key that it stands under."""
    yield name, node
    if isinstance(node, dict):
        for key, child in node.items():
            # These may stand under the names of their splits.
            yield from _named_values(child, name if name == "data_files" else str(key))
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _named_values(child, name)


def paths_in(values: Any, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    """The files and folders that exist under any of these values, and those that a panel names."""
    for name, value in _named_values(values):
        if not isinstance(value, str) or not value.strip("/") or _NO_INPUT.fullmatch(name):
            continue
        # `os.path` takes any text, where `Path` fails on one that is too long for a name.
        path = os.path.expanduser(value)  # noqa: PTH111
        ready = [str(CONFIGS / "debate" / f"{value}.yaml")] if name == "panel" else []
        matched = sorted(glob.glob(path, recursive=True)) if name == "data_files" else []  # noqa: PTH207
        for found in filter(os.path.exists, matched or [path, *ready]):
            yield found
            if name == "panel" and found not in seen and Path(found).is_file():
                yield from _paths_in_panel(Path(found), seen | {found})


def _paths_in_panel(panel: Path, seen: frozenset[str]) -> Iterator[str]:
    with suppress(UserError):  # the model says what is wrong with it
        texts = [(k, v) for k, v in _named_values(read_settings(panel)) if isinstance(v, str)]
        pairs = [pair for _, text in texts for pair in re.findall(r"(\w+)=([^,]+)", text)]
        yield from paths_in([{name: value} for name, value in texts + pairs], seen)


def files_under(path: Path, output: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = []
    for parent, folders, names in os.walk(path):
        is_output = Path(parent).resolve() == output
        folders[:] = [name for name in folders if not (is_output or _BY_PRODUCT.fullmatch(name))]
        files += [Path(parent, name) for name in names if not _BY_PRODUCT.fullmatch(name)]
    return sorted(filter(Path.is_file, files))


def stamp(paths: Iterable[str], output: Path) -> str:
    """A quick stand-in for the files' contents, the same on every node."""
    facts = [file.stat() for path in paths for file in files_under(Path(path), output)]
    return digest([(fact.st_size, fact.st_mtime_ns) for fact in facts])


class Fingerprints:
    """Hashes of contents. A file is read again only once it has been written to."""

    def __init__(self, known: dict[str, Any], output: Path) -> None:
        self.known = known
        self.of = cache(self._of)
        self._output = output

    def _of(self, path: str) -> str:
        files = files_under(Path(path), self._output)
        progress = tqdm(files, desc=f"Hashing {path}", delay=2, leave=False)
        return digest([(str(file.relative_to(path)), self._hash(file)) for file in progress])

    def _hash(self, file: Path) -> str:
        if not file.is_file():
            return ""
        facts, name = file.stat(), str(file.absolute())
        times = [facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]
        if self.known.get(name, [None])[0] != times:
            with file.open("rb") as stream:
                hasher = hashlib.file_digest(stream, xxhash.xxh3_128)
            self.known[name] = [times, hasher.hexdigest()]
        return str(self.known[name][1])
