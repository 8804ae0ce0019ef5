"""Public files: where each comes from, and getting a checked copy."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pooch

from lm_eval_reasoning.errors import UserError

DATA_VARIABLE = "LM_EVAL_REASONING_DATA"
SAMPLES = Path(__file__).parent / "samples"
_DEFAULT_ALTERNATIVES = (
    """name your own rows with --metadata '{"data_file": "PATH"}'""",
    """try the bundled sample with --metadata '{"data": "sample"}'""",
)


@dataclass(frozen=True)
class Source:
    # Relative to the data folder and to the cache: <owner>/<repo>/<path>.
    path: str
    url: str
    # None marks the source as unpinned. The hash of what was read is saved with the results.
    sha256: str | None
    # What a user can do when the file cannot be had.
    alternatives: tuple[str, ...] = _DEFAULT_ALTERNATIVES


@dataclass(frozen=True)
class Repository:
    """A GitHub repository at one commit."""

    name: str
    commit: str

    def file(self, path: str, sha256: str) -> Source:
        url = f"https://raw.githubusercontent.com/{self.name}/{self.commit}/{path}"
        return Source(f"{self.name}/{path}", url, sha256)


def cache_folder() -> Path:
    return Path(pooch.os_cache("lm-eval-reasoning"))


def file_hash(path: Path) -> str:
    return str(pooch.file_hash(str(path)))


def fetch(source: Source) -> Path:
    """The file in the user's data folder, or else in the cache, downloaded on first use."""
    return _from_data_folder(source) or _from_cache(source)


def _from_data_folder(source: Source) -> Path | None:
    if not (named := os.environ.get(DATA_VARIABLE)):
        return None
    folder = Path(named).expanduser()
    if not folder.is_dir():
        raise UserError(f"{DATA_VARIABLE} names {folder}, which is no folder. Fix it or unset it.")
    path = folder / source.path
    if not path.is_file():
        return None
    if source.sha256 and (found := file_hash(path)) != source.sha256:
        raise UserError(
            f"{path} is not the pinned file: its SHA-256 is {found}, not {source.sha256}. "
            f"Replace it with {source.url}, or name it as data_file to use it as it is."
        )
    return path


def _from_cache(source: Source) -> Path:
    target = cache_folder() / source.path
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60)
    try:
        pooch.retrieve(source.url, source.sha256, target.name, target.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        ways = (
            f"save it as DIR/{source.path} and set {DATA_VARIABLE}=DIR",
            *source.alternatives,
        )
        raise UserError(
            f"Could not get {source.path} from {source.url}: {_reason(error)}. You can:\n"
            + "\n".join(f"  - {way}" for way in ways)
        ) from None
    return target


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut off"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server could not be reached"
    if isinstance(error, OSError):
        return str(error)
    return "the download does not have the pinned checksum"
