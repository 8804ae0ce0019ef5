"""RoMQA's archive, and the names of the files in it."""

import shutil
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Literal

from lm_eval_reasoning.data.sources import Source
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import atomic_path

type Setting = Literal["open", "closed", "gold"]

# The only published copy. It has been reported gone, and we could not obtain its checksum.
ARCHIVE = Source(
    "facebookresearch/romqa/romqa_data.zip",
    "https://s3.us-west-1.wasabisys.com/vzhong-public/RoMQA/romqa_data.zip",
    sha256=None,
    alternatives=(
        """name an unpacked copy with --metadata '{"romqa_dir": "DIR"}'""",
        """try the bundled sample with --metadata '{"romqa": {"data": "sample"}}' (data=sample)""",
    ),
)


def file_name(setting: Setting, split: str) -> str:
    depth = "" if setting == "gold" else "top_20."
    return f"{setting}/{depth}{split}{'.noanswer' if split == 'test' else ''}.json.bz2"


def find_in_folder(folder: Path, name: str) -> Path:
    """`folder` is the archive's `data` folder, or the one that it was unpacked into."""
    for saved_as in (name, name.removesuffix(".bz2")):
        for path in (folder / saved_as, folder / "data" / saved_as):
            if path.is_file():
                return path
    raise UserError(
        f"romqa_dir is {folder}, which holds neither {name} nor data/{name}. "
        "Name the folder that RoMQA's archive was unpacked into."
    )


def unpack(archive: Path, name: str, folder: Path) -> Path:
    """One file of the archive, unpacked into `folder` on first use."""
    target = folder / name
    if target.is_file():
        return target
    try:
        with (
            zipfile.ZipFile(archive) as zipped,
            zipped.open(str(PurePosixPath("data", name))) as member,
            atomic_path(target) as scratch,
            scratch.open("wb") as copy,
        ):
            shutil.copyfileobj(member, copy)
    except zipfile.BadZipFile, KeyError:
        raise UserError(
            f"{archive} is not RoMQA's archive: data/{name} cannot be read from it. "
            f"Delete it, or {', or '.join(ARCHIVE.alternatives)}."
        ) from None
    return target


def atomic_path_under_lock(path: Path) -> AbstractContextManager[Path]:
    """With no other writer, a scratch file is one that a killed run left. It may be gigabytes."""
    for abandoned in path.parent.glob(f".{path.name}.*.partial*"):
        abandoned.unlink()
    return atomic_path(path)
