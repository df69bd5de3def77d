import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from PIL import Image

import osr_bench


@pytest.fixture
def on_pets(class_folders, run):
    """`on_pets(method, **settings)` runs a method on cats and dogs, with foxes as the unknowns."""
    pets = class_folders("pets")
    return lambda method="mls", **settings: run(method, pets, **{"unknown": "fox"} | settings)


@pytest.fixture(scope="session")
def perturbed():
    def perturbed(network):
        """Add noise to the weights, since a zero head or a neutral BatchNorm would hide a fault."""
        with torch.no_grad():
            for name, tensor in network.state_dict().items():
                if tensor.is_floating_point():
                    offset = 0 if "running_var" in name else 0.01
                    tensor.add_(0.02 * torch.rand_like(tensor) - offset)
        return network.eval()

    return perturbed


@pytest.fixture(scope="module")
def normalised(as_batch):
    def normalised(config, images):
        mean, std = (torch.tensor(config[name]).view(3, 1, 1) for name in ("mean", "std"))
        return (as_batch(images) - mean) / std

    return normalised


@pytest.fixture(scope="session")
def layer_shapes():
    def layer_shapes(model, x):
        shapes = []

        def note_shapes(layers):
            shapes.extend(layer.shape for layer in layers)
            return layers[0][:, 0, 0]

        model.method.layer_statistics(x, note_shapes)
        return shapes

    return layer_shapes


@pytest.fixture
def hub_cache_folder(monkeypatch):
    def hub_cache_folder(repository):
        """Return the folder in which Hugging Face's cache looks for the repository's files."""
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
        root = Path("hub", f"models--{repository.replace('/', '--')}")
        (folder := root / "snapshots" / ("0" * 40)).mkdir(parents=True)
        (root / "refs").mkdir()
        (root / "refs/main").write_text("0" * 40)
        return folder

    return hub_cache_folder


@pytest.fixture
def photos(picture):
    """Write class folders of images in several sizes, and return their root."""
    for label, name in enumerate(("cat", "dog", "fox")):
        Path("photos", name).mkdir(parents=True)
        for index in range(5):
            size = (90 + 7 * index, 121 - 9 * index)
            picture(label, index).resize(size, Image.BICUBIC).save(f"photos/{name}/{index}.png")
    return Path("photos")


@pytest.fixture(scope="module")
def embedding_of(as_batch):
    def embedding_of(run_name, file):
        model = osr_bench.load_model(run_name, device="cpu")
        ((_, x),) = model.reader.pieces(file)
        return model.network(as_batch(x))["embeddings"]

    return embedding_of


@pytest.fixture
def file_server(monkeypatch):
    """Serve the working folder on this machine, and return its address."""
    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("TORCH_HOME", "torch")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture
def remote_repository(hub_cache_folder, monkeypatch):
    """`remote_repository(name)` makes the folder `remote` a repository, and turns downloads on.

    It returns a list, which gets the name of each file that is asked for.
    """
    from huggingface_hub.errors import EntryNotFoundError

    def remote_repository(repository):
        folder, asked_for = hub_cache_folder(repository), []

        def download(_, name):
            asked_for.append(name)
            if Path("remote", name).is_file():
                return shutil.copy(f"remote/{name}", folder)
            (absent := folder.parents[1] / ".no_exist" / folder.name).mkdir(
                exist_ok=True, parents=True
            )
            (absent / name).touch()
            raise EntryNotFoundError(name)

        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        monkeypatch.setenv("OSR_BENCH_OFFLINE", "0")
        return asked_for

    return remote_repository
