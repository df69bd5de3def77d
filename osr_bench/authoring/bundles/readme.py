"""Write the README of a bundle, for a reader who has never used osr-bench."""

import re
from collections.abc import Collection, Mapping, Sequence

from osr_bench.authoring.bundles import agreement
from osr_bench.authoring.bundles.contents import MATRIX, RESULTS, BundleMatrix


def text(
    matrix: BundleMatrix,
    versions: Mapping[str, Sequence[str]],
    lacking: Collection[str],
    n_given_scores: int,
) -> str:
    """Return the README. `lacking` has the places of the inputs that a reader must supply."""
    flag = " --trust-code" if matrix.code else ""
    paragraphs = [
        "# Open-set recognition runs",
        f"This folder holds {len(matrix.runs):,} records of the benchmark harness osr-bench, with "
        f"what is needed to repeat them. `{MATRIX}` lists the runs. Run the commands below in this "
        "folder.",
        "## Install",
        "The records were made with these versions. Install osr-bench and any other package that "
        "you lack. Other versions of the libraries may move the figures a little.",
        "\n".join(f"- {name} {' and '.join(numbers)}" for name, numbers in versions.items()),
        "## Supply the inputs",
        *_about_inputs({place: matrix.inputs[place] for place in lacking}),
        "## Repeat the runs",
        f"```sh\nosr-bench repeat .{flag}\n```",
        "This command checks the inputs, trains and evaluates every run again, and prints the "
        "stored figures beside the new ones. Its exit status is 1 if they disagree. It writes to a "
        "new folder beside this one, and continues there if you stop it and start it again. "
        "`--dry-run` only checks the inputs, and `--help` lists the options for GPUs and clusters.",
        agreement.RULE,
    ]
    if n_given_scores:
        paragraphs.append(
            f"{n_given_scores:,} of the records were computed from scores that other software "
            "gave. They are checked against their predictions, but cannot be repeated."
        )
    if matrix.code:
        paragraphs += [
            "`--trust-code` lets the authors' Python files run with your rights, so read them "
            "first:",
            "\n".join(f"- {_as_code(place)}" for place in matrix.code),
        ]
    paragraphs += [
        "## Read the stored results",
        f"`osr-bench table --results {RESULTS}` prints the tables, and `osr-bench verify "
        f"{RESULTS}` computes every figure again from the stored predictions. These two commands "
        "need no data, and run no code of this folder.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _about_inputs(lacking: Mapping[str, str]) -> list[str]:
    published = (
        "osr-bench downloads the public data sets and pretrained weights that the runs use, or "
        "says how to import them."
    )
    if not lacking:
        return [f"You need to supply nothing. {published}"]
    return [
        "This folder does not hold the following data and weights. Get them as the paper says, and "
        "copy or link each to its place here:",
        "\n".join(f"- {_as_code(place)}: {_plain(about)}" for place, about in lacking.items()),
        f"A list of images needs its images at the paths that it names. {published}",
    ]


def _as_code(name: str) -> str:
    """Return a user's text as a span of code, whatever backticks the text holds."""
    name = " ".join(name.splitlines())
    if runs := re.findall("`+", name):
        fence = max(runs) + "`"
        return f"{fence} {name} {fence}"
    return f"`{name}`"


def _plain(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~]", r"\\\g<0>", " ".join(words.splitlines()))
