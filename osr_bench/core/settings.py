"""Read the folders and the switches that environment variables set."""

import os
from pathlib import Path

import platformdirs

DEFAULT_RESULTS = Path("results/local")


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def data_dir() -> Path:
    return _folder("OSR_BENCH_DATA", platformdirs.user_data_dir("osr-bench"))


def cache_dir() -> Path:
    return _folder("OSR_BENCH_CACHE", platformdirs.user_cache_dir("osr-bench"))


def offline() -> bool:
    return os.environ.get("OSR_BENCH_OFFLINE", "").lower() not in ("", "0", "false", "no")


def mirrors() -> list[str]:
    """Return the base addresses of the user's mirrors, which are tried before the publishers'."""
    return os.environ.get("OSR_BENCH_MIRRORS", "").replace(",", " ").split()
