"""Find a backbone's files, on this machine first and then on the Hugging Face Hub."""

import hashlib
import re
from functools import lru_cache
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from cdad.common.errors import CdadError

ALIASES = {
    "siglip-base": "google/siglip-base-patch16-224",
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "dino-base": "timm/vit_base_patch16_224.dino",
}
# So that an upload to one of these repositories cannot change anyone's results.
REVISIONS = {
    ALIASES["siglip-base"]: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    ALIASES["dinov2-small"]: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ALIASES["dinov2-base"]: "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    ALIASES["dino-base"]: "4735e392aa9f07d74d9aa296f7be800da73699df",
}
LICENCES = {
    ALIASES[name]: "Apache 2.0"
    for name in ("siglip-base", "dinov2-small", "dinov2-base", "dino-base")
}
CONFIG, WEIGHTS, PREPROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
PROCESSOR = "processor_config.json"
TOKENIZER = ("tokenizer.json", "tokenizer_config.json")


class _NoSuchFile(CdadError):
    pass


def full_name(name: str) -> str:
    """A Hub repository or an absolute folder. A bare name is taken to be one of timm's."""
    if name in ALIASES:
        return ALIASES[name]
    path = Path(name).expanduser()
    if path.is_dir() or path.is_absolute() or name.startswith("."):
        return str(path.resolve())
    return name if "/" in name else f"timm/{name}"


def fetch(name: str, filename: str) -> Path:
    """One of the backbone's files. The network is used only if the file is not here yet."""
    name = full_name(name)
    if Path(name).is_absolute():
        if not (Path(name) / filename).is_file():
            raise _NoSuchFile(f"The weights folder {name} has no {filename}.")
        return Path(name) / filename
    try:
        revision = REVISIONS.get(name)
        cached = try_to_load_from_cache(name, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(name, filename, revision=revision))
    except RemoteEntryNotFoundError as error:
        raise _NoSuchFile(
            f"The backbone {name} has no {filename}, so it cannot be used."
        ) from error
    except Exception as error:  # The Hub client passes on its HTTP library's many errors.
        raise CdadError(
            f"Could not get {filename} of the backbone {name} ({type(error).__name__}). "
            "Check the name, the network and the free disk space, and run again. "
            "A local weights folder can also be given as the backbone."
        ) from error


def has_file(name: str, filename: str) -> bool:
    """The Hub's client remembers a file that is not there, so this too works without a network."""
    if not Path(name).is_absolute():
        cached = try_to_load_from_cache(name, filename, revision=REVISIONS.get(name))
        if cached is not None:
            return isinstance(cached, str)
    try:
        return bool(fetch(name, filename))
    except _NoSuchFile:
        return False


def weights_hash(name: str) -> str:
    """The SHA-256 of a backbone's weights file."""
    file = fetch(name, WEIGHTS)
    if not Path(name).is_absolute() and re.fullmatch("[0-9a-f]{64}", stored := file.resolve().name):
        return stored  # The Hub's cache names a file by this hash, which takes seconds to work out.
    info = file.stat()
    return _sha256(file, (info.st_size, info.st_mtime_ns, info.st_ctime_ns))


@lru_cache(maxsize=8)
def _sha256(file: Path, written: tuple[int, ...]) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
