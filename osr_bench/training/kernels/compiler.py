"""Compile the C files for this machine, unless the cache already holds the result."""

import os
import platform
import shlex
import subprocess
import tempfile
from itertools import takewhile
from pathlib import Path

from osr_bench.core import settings
from osr_bench.core.files import digest_of, file_digest
from osr_bench.storage import cache
from osr_bench.storage.private_code import read_code, store_code

FLAGS = "-O2", "-march=native", "-fopenmp", "-ffp-contract=fast", "-shared", "-fPIC"
SOURCES = Path(__file__).parent
CPUINFO = Path("/proc/cpuinfo")
# These fields of CPUINFO list a processor's instructions, on x86 and on Arm.
FEATURE_FIELDS = {"flags", "Features"}
# These fields name the processor, for which the compiler tunes the code.
MODEL_FIELDS = {"vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part"}


def shared_library() -> bytes:
    """Return the content of the kernels' shared library for this machine.

    Nodes that share a cache get the same library only if they would have compiled the same one.

    Raises:
        OSError: There is no compiler.
        subprocess.CalledProcessError: The compiler failed, as it does without OpenMP.
    """
    compiler, *options = shlex.split(os.environ.get("CC", "cc")) or ["cc"]
    command = [compiler, *FLAGS, *options]
    processor = _processor()
    if not processor.keys() & FEATURE_FIELDS:  # Nothing would tell this node from another.
        return _compile(command)
    folder = cache.kernel_folder(settings.cache_dir(), _key(command, processor))
    content = read_code(folder)
    if content is None:
        content = _compile(command)
        name = processor.get("model name", platform.machine())
        store_code(folder, content, label=f"CPU kernels for {name}")
    return content


def _key(command: list[str], processor: dict[str, str]) -> str:
    """Return a hash of all that the library depends on, and of the user whom it belongs to."""
    version = subprocess.run(
        [command[0], "--version"], capture_output=True, env=os.environ | {"LC_ALL": "C"}
    )
    return digest_of(
        {
            "sources": {path.name: file_digest(path) for path in SOURCES.glob("*.[ch]")},
            "command": command,
            "compiler": version.stdout.decode(errors="replace"),
            "processor": processor,
            "C library": platform.libc_ver(),
            "user": os.geteuid(),
        }
    )


def _processor() -> dict[str, str]:
    """Return the model and the features of the first core, or nothing if Linux hides them."""
    try:
        with CPUINFO.open(errors="replace") as file:
            lines = [line.partition(":") for line in takewhile(str.strip, file)]
    except OSError:
        return {}
    wanted = FEATURE_FIELDS | MODEL_FIELDS
    return {name.strip(): value.strip() for name, _, value in lines if name.strip() in wanted}


def _compile(command: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernels.so")
        sources = sorted(SOURCES.glob("*.c"))
        subprocess.run([*command, *sources, "-o", output], check=True, capture_output=True)
        return output.read_bytes()
