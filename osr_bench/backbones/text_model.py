"""Read from a text model's files how it cuts, encodes and pools a text. This needs no torch.

A model of sentence-transformers says so itself. Any other encoder gets the mean of its tokens.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from osr_bench.core.files import digest_of, file_digest
from osr_bench.core.schema import Frozen
from osr_bench.errors import Unavailable, UsageError

DEFAULT_ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
POOLINGS = {
    "mean_tokens": "mean",
    "cls_token": "cls",
    "max_tokens": "max",
    "lasttoken": "lasttoken",
}
USUAL_LENGTH = 512  # the limit of a model that states none

_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model")

FindFile = Callable[[str], Path | None]
ReadJson = Callable[[Path], Any]


class TextModel(Frozen):
    """All that is needed, beside its weights and its tokenizer, to build a text encoder.

    Attributes:
        transformer: The content of the model's config.json.
        pooling: How the tokens' outputs become one vector.
        normalised: Whether that vector is scaled to the length 1.
        lower_case: Whether texts are put in lower case before the tokenizer's own steps.
        max_tokens: The number of tokens after which a text is cut.
        tokenizer: The digest of the tokenizer's files.
    """

    transformer: dict[str, Any]
    pooling: str
    normalised: bool
    lower_case: bool
    max_tokens: int
    tokenizer: str

    @property
    def width(self) -> int:
        names = "hidden_size", "dim", "d_model", "n_embd"
        return next((int(self.transformer[name]) for name in names if name in self.transformer), 0)


def takes_texts(config: Mapping[str, Any]) -> bool:
    """Return whether a config.json describes a model of texts alone."""
    return "vocab_size" in config and "vision_config" not in config


def is_description(config: Mapping[str, Any]) -> bool:
    """Return whether a backbone's configuration is that of a `TextModel`."""
    return config.keys() == TextModel.model_fields.keys()


def describe(name: str, config: dict[str, Any], find: FindFile, read: ReadJson) -> TextModel:
    """Describe the model `name`, and fetch its tokenizer. `config` is its config.json."""

    def settings(file: str) -> Any:
        return read(path) if (path := find(file)) else {}

    def refusal(cause: str) -> UsageError:
        return UsageError(f"{name} cannot be a text encoder here, as {cause}. Choose another.")

    modules = {step["type"].rpartition(".")[2]: step["path"] for step in settings("modules.json")}
    if others := sorted(set(modules) - {"Transformer", "Pooling", "Normalize"}):
        raise refusal(f"it has a step of the type {others[0]}")
    if config.get("is_encoder_decoder"):
        raise refusal("it has a decoder")
    own: dict[str, Any] = {}
    pooling = "mean"
    if modules:
        own = settings("sentence_bert_config.json")
        pooling = _pooling(settings(f"{modules.get('Pooling')}/config.json"))
        if pooling not in POOLINGS.values():
            raise refusal(f"its pooling is {pooling or 'not stated'}")
        if settings("config_sentence_transformers.json").get("default_prompt_name"):
            raise refusal("it puts a prompt before each text")
    model = TextModel(
        transformer=config,
        pooling=pooling,
        normalised="Normalize" in modules,
        lower_case=bool(own.get("do_lower_case")),
        max_tokens=own.get("max_seq_length") or _longest(config, settings("tokenizer_config.json")),
        tokenizer=_tokenizer_digest(name, find),
    )
    if not model.width:
        raise refusal("its config.json states no hidden size")
    return model


def _pooling(settings: Mapping[str, Any]) -> str:
    """Return the pooling modes that a file names, in either of the library's two spellings."""
    modes = settings.get("pooling_mode") or [
        key.removeprefix("pooling_mode_")
        for key, is_on in settings.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    return "+".join(
        POOLINGS.get(mode, mode) for mode in ([modes] if isinstance(modes, str) else modes)
    )


def _longest(config: Mapping[str, Any], tokenizer: Mapping[str, Any]) -> int:
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 0
    if positions % 8 == 2:  # RoBERTa and its kin number their tokens from 2.
        positions -= 2
    limits = [positions, tokenizer.get("model_max_length") or 0]
    return int(min((limit for limit in limits if 0 < limit < 10**7), default=USUAL_LENGTH))


def _tokenizer_digest(name: str, find: FindFile) -> str:
    files = [find("tokenizer.json")]
    if not files[0]:
        for vocabulary in _VOCABULARIES:
            with suppress(Unavailable):
                files.append(find(vocabulary))
    if not any(files):
        raise UsageError(f"{name} has no tokenizer. The tokenizer's `save_pretrained` writes it.")
    return digest_of(
        [file_digest(file) for file in (*files, find("tokenizer_config.json")) if file]
    )
