"""How this process was started, which is known without importing torch."""

import os


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def is_helper() -> bool:
    return under_torchrun() and int(os.environ["RANK"]) > 0
