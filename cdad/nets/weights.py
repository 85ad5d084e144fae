"""Find a backbone's files, on this machine first and then on the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from cdad.errors import CdadError

ALIASES = {
    "siglip-base": "google/siglip-base-patch16-224",
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "dino-base": "timm/vit_base_patch16_224.dino",
}
CONFIG, WEIGHTS, PREPROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"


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
            raise CdadError(f"The weights folder {name} has no {filename}.")
        return Path(name) / filename
    try:
        cached = try_to_load_from_cache(name, filename)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, filename))
    except RemoteEntryNotFoundError as error:
        raise CdadError(f"The backbone {name} has no {filename}, so it cannot be used.") from error
    except Exception as error:  # The Hub client passes on its HTTP library's many errors.
        raise CdadError(
            f"Could not get {filename} of the backbone {name} ({type(error).__name__}). "
            "Check the name, the network and the free disk space, and run again. "
            "A local weights folder can also be given as the backbone."
        ) from error
