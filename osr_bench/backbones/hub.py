"""Find the files of published models in their libraries' caches, or download them."""

from collections.abc import Sequence
from pathlib import Path

from osr_bench.errors import Unavailable, UsageError


def first_file(repository: str, names: Sequence[str], *, offline: bool) -> Path | None:
    """Return one of some files of a Hugging Face repository, or None if it has none of them.

    The first cached file is preferred. Otherwise, the first file that exists is downloaded.
    """
    from huggingface_hub import try_to_load_from_cache

    try:
        # The answer is a path, None for an unknown file, or a mark for a file known to be absent.
        answers = {name: try_to_load_from_cache(repository, name) for name in names}
    except ValueError:
        raise UsageError(f"{repository!r} is not the name of a repository.") from None
    if cached := [answer for answer in answers.values() if isinstance(answer, str)]:
        return Path(cached[0])
    failures: list[Unavailable] = []
    for name, answer in answers.items():
        try:
            if answer is None and (path := _download(repository, name, offline=offline)):
                return path
        except Unavailable as failure:  # A mirror of the hub may answer so for an absent file.
            failures.append(failure)
    if failures:
        raise failures[0]
    return None


def is_whole(repository: str) -> bool:
    """Return whether the cache holds a whole repository. Only then is git's own file there."""
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(repository, ".gitattributes"), str)


def _download(repository: str, name: str, *, offline: bool) -> Path | None:
    """Download a file to Hugging Face's cache. Return None if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download

    # The remedy names no file, because only the hub knows which files the repository has.
    remedy = f"Where there is a network, run this command once, or `hf download {repository}`."
    if offline:
        raise Unavailable(f"{name} of {repository} is not cached, and downloads are off. {remedy}")
    try:
        return Path(hf_hub_download(repository, name))
    except errors.RepositoryNotFoundError as error:
        raise Unavailable(
            f"Hugging Face has no repository {repository} that you may read. Check its name. If it "
            "is private or gated, get access on its page, and run `hf auth login`."
        ) from error
    except Exception as error:
        # A failed connection raises the local kind of `EntryNotFoundError`.
        is_local = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not is_local:
            return None
        # A mirror's plain 404 is wrapped in that kind too.
        if getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404:
            return None
        raise Unavailable(
            f"Could not download {name} of {repository}: {str(error).rstrip('.')}. {remedy}"
        ) from error


def file_at(url: str, *, offline: bool, name_has_hash: bool) -> Path:
    """Return the path of a file in torch's cache, and download the file if it is missing.

    With `name_has_hash`, the file's name ends in the start of its SHA-256, which is checked.
    """
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if path.is_file():
        return path
    remedy = f"Fetch {url} where there is a network, and put it in {path.parent}."
    if offline:
        raise Unavailable(f"{path.name} is not cached, and downloads are off. {remedy}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        hash_prefix = path.stem.rpartition("-")[2] if name_has_hash else None
        hub.download_url_to_file(url, str(path), hash_prefix)
    except (OSError, RuntimeError) as error:
        raise Unavailable(f"Could not download {path.name}: {error}. {remedy}") from error
    return path
