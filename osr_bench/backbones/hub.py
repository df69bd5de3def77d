"""Check a timm model's name, and find its published weights, before any training starts."""

from pathlib import Path

from osr_bench.errors import Unavailable, UsageError, unknown_name


def check_name(name: str) -> None:
    import timm

    if name not in (names := {*timm.list_models(), *timm.list_pretrained()}):
        raise unknown_name("timm model", name, names)


def published_file(name: str, *, offline: bool) -> Path:
    """The file in Hugging Face's cache, downloaded if it is not there."""
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise UsageError(f"timm has no pretrained weights for {name}.")
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    remedy = f"Fetch them where there is a network: hf download {repository} model.safetensors"
    if offline:
        raise Unavailable(f"The weights of {name} are not cached, and downloads are off. {remedy}")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:
        raise Unavailable(f"Could not download the weights of {name}: {error}. {remedy}") from error
