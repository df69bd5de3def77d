"""Fashion-MNIST, whose test set is an unknown set for MNIST."""

from osr_bench.dataset import Download, Source
from osr_bench_datasets import idx

GARMENTS = (
    *("T-shirt", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)
_MIRRORS = (
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_FILES = {
    "train-images-idx3-ubyte.gz": (
        26421880,
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    ),
    "train-labels-idx1-ubyte.gz": (
        29515,
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    ),
    "t10k-images-idx3-ubyte.gz": (
        4422102,
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        5148,
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
}

FASHION_MNIST = Source(
    name="fashion-mnist",
    credit="Xiao, Rasul and Vollgraf",
    licence="MIT",
    downloads=Download.each(_MIRRORS, _FILES),
    members=idx.MEMBERS,
    decode=idx.decode,
    counts={"train": 60_000, "test": 10_000},
    digests={"test": "78fe433a3f4bd793ae62b8ed"},
    exact=True,  # MNIST and others use the same file names
    aliases=("fashion-mnist",),
)
