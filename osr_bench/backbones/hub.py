"""Find a file of a Hugging Face repository, before any training starts."""

from pathlib import Path

from osr_bench.errors import Unavailable, UsageError


def file(repository: str, name: str, *, offline: bool) -> Path:
    """The file in Hugging Face's cache, downloaded if it is not there."""
    from huggingface_hub import hf_hub_download

    if found := cached(repository, name):
        return found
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
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(repository, name)
    except ValueError:
        raise UsageError(f"{repository!r} is not the name of a repository.") from None
    return Path(found) if isinstance(found, str) else None
