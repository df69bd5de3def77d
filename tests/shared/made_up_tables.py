"""These fixtures make up a table with categories and gaps, some texts, and a tiny text encoder."""

import json

import numpy as np
import pandas as pd
import pytest

SERVICES = {"cat": "http", "dog": "smtp", "emu": "ftp", "fox": "telnet"}
TOPICS = {
    "cat": "whiskers purr kitten milk",
    "dog": "bark bone leash puppy",
    "emu": "feather beak outback egg",
    "fox": "den vixen sly tail",
}
FILLERS = "the a my is where why how please café 猫".split()  # noqa: SIM905


@pytest.fixture
def connections():
    """Return 400 rows. `service` tells most classes apart, and `size` has gaps."""
    random = np.random.RandomState(0)
    labels = np.array(list(SERVICES))[np.arange(400) % 4]
    services = np.array([SERVICES[label] for label in labels], object)
    services[random.rand(400) < 0.05] = "other"
    size = (np.arange(400) % 4 + random.normal(size=400)).round(2)
    size[random.rand(400) < 0.1] = np.nan
    protocol = random.choice(np.array(["tcp", "udp", None], object), 400)
    time = 1.7e9 + random.rand(400).round(3)
    columns = {"size": size, "protocol": protocol, "service": services, "time": time}
    return pd.DataFrame(columns | {"label": labels})


@pytest.fixture
def sentences():
    """Return 240 different texts, each with some words of its class's topic."""
    random, rows = np.random.RandomState(0), {}
    while len(rows) < 240:
        label = list(TOPICS)[len(rows) % 4]
        words = [*random.choice(TOPICS[label].split(), 4), *random.choice(FILLERS, len(rows) % 3)]
        rows.setdefault(" ".join(random.permutation(words)), label)
    return pd.DataFrame({"text": list(rows), "label": list(rows.values())})


@pytest.fixture(scope="session")
def save_encoder():
    """`save_encoder(folder)` writes a random BERT as sentence-transformers does, and names it."""
    transformers = pytest.importorskip("transformers")
    import torch

    def save_encoder(folder, pooling="mean_tokens", steps=("Transformer", "Pooling", "Normalize")):
        words = [*" ".join(TOPICS.values()).split(), *FILLERS, "cafe"]
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
        (folder / "1_Pooling").mkdir(parents=True)
        (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
        transformers.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
        sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 32}
        config = transformers.BertConfig(
            vocab_size=len(tokens), num_hidden_layers=1, num_attention_heads=2, **sizes
        )
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            transformers.BertModel(config).save_pretrained(folder)
        modules = [
            {"type": f"models.{step}", "path": f"{n}_{step}"} for n, step in enumerate(steps)
        ]
        files = {
            "modules.json": modules,
            "sentence_bert_config.json": {"max_seq_length": 12},
            "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
        return f"hf:{folder}"

    return save_encoder


@pytest.fixture(scope="session")
def encoder(save_encoder, tmp_path_factory):
    """Return the value of --backbone for a tiny encoder that cuts texts after 12 tokens."""
    return save_encoder(tmp_path_factory.mktemp("encoders") / "tiny")
