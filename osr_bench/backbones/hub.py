"""Find a file of a Hugging Face repository, before any training starts."""

from pathlib import Path

from osr_bench.errors import Unavailable, UsageError


def file(repository: str, name: str, *, offline: bool) -> Path:
    """Return the path of a file in Hugging Face's cache, and download the file if it is missing."""
    from huggingface_hub import hf_hub_download

    if path := cached(repository, name):
        return path
    remedy = f"Fetch it where there is a network: hf download {repository} {name}"
    if offline:
        raise Unavailable(f"{name} of {repository} is not cached, and downloads are off. {remedy}")
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        raise Unavailable(
            f"Could not download {name} of {repository}: {error}. {remedy}"
        ) from error


def cached(repository: str, name: str) -> Path | None:
    """Return the path of a file in Hugging Face's cache, or None if the file is missing."""
    from huggingface_hub import try_to_load_from_cache

    try:
        path = try_to_load_from_cache(repository, name)
    except ValueError:
        raise UsageError(f"{repository!r} is not the name of a repository.") from None
    return Path(path) if isinstance(path, str) else None
