"""Labels may come as a 0 or a 1 for each class."""

from pathlib import Path

import numpy as np
import pytest

from osr_bench import UsageError

CLASSES = "Early Stage", "Ripe", "fox"


def test_one_hot_arrays_give_what_their_indices_give(classes_and_digests):
    x, y = np.random.RandomState(0).normal(size=(90, 4)), np.arange(90) % 3
    np.savez("indices.npz", x=x, y=y)
    np.savez("one-hot.npz", x=x, y=np.eye(3)[y])
    indices, one_hot = (
        classes_and_digests(f"{n}.npz", unknown=("2",)) for n in ("indices", "one-hot")
    )
    assert indices == one_hot
    np.savez("smoothed.npz", x=x, y=np.eye(3)[y] * 0.9)
    with pytest.raises(UsageError, match=r"y\[0\]: the one-hot label has another value"):
        classes_and_digests("smoothed.npz", unknown=("2",))


def test_roboflows_export_gives_what_class_folders_give(picture, classes_and_digests):
    for split, indices in (("train", range(6)), ("valid", range(6, 8)), ("test", range(8, 11))):
        rows = [", ".join(["filename", *CLASSES])]
        for label, name in enumerate(CLASSES):
            for index in indices:
                for path in (f"folders/{split}/{name}/{index}", f"export/{split}/{label}_{index}"):
                    Path(path).parent.mkdir(parents=True, exist_ok=True)
                    picture(label, index).save(f"{path}.png")
                flags = (str(int(other == name)) for other in CLASSES)
                rows.append(", ".join([f"{label}_{index}.png", *flags]))
        Path(f"export/{split}/_classes.csv").write_text("\n".join(rows))
    assert classes_and_digests("export") == classes_and_digests("folders")

    listing = Path("export/test/_classes.csv")
    listing.write_text(listing.read_text().replace("0_9.png, 1, 0", "0_9.png, 1, 1"))
    with pytest.raises(UsageError, match="line 3: the one-hot label has 2 classes"):
        classes_and_digests("export")
