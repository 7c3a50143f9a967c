"""Finding pretrained weights on this machine, without a network request."""

from pathlib import Path

from huggingface_hub import try_to_load_from_cache

WEIGHTS_FILE = "model.safetensors"


def get_default_weights_directory(hub_name: str) -> Path:
    return Path.home() / ".cache" / "fewbox" / hub_name


def find_weights_directory(hub_name: str, configured: str, *other_files: str) -> Path | None:
    """Return the `configured` directory, or else the default one or the hub's cache if complete."""
    if configured:
        return Path(configured).expanduser()
    candidates = [get_default_weights_directory(hub_name)]
    if isinstance(cached := try_to_load_from_cache(hub_name, WEIGHTS_FILE), str):
        candidates.append(Path(cached).parent)
    names = (WEIGHTS_FILE, *other_files)
    return next((path for path in candidates if all((path / n).is_file() for n in names)), None)


def format_offline_hint(hub_name: str, *other_files: str) -> str:
    return (
        f"Without a network, fetch {' and '.join([WEIGHTS_FILE, *other_files])} from "
        f"https://huggingface.co/{hub_name} on another machine, into "
        f"{get_default_weights_directory(hub_name)}"
    )
