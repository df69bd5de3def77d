"""Find out why torch cannot use a machine's NVIDIA GPU. This module does not import torch."""

import os
import shutil
import subprocess
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR = "0x10de"
DISPLAY_CLASS = "0x03"
OLDEST_DRIVERS = {12: 525, 13: 580}  # the oldest driver for each major version of CUDA
NO_DEVICES = 6  # nvidia-smi exits with this status if the driver shows this process no GPU.
BUILDS = "pytorch.org/get-started lists the builds."


def may_be_present() -> bool:
    """Return whether this machine shows any sign of an NVIDIA GPU."""
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists() or _is_on_the_bus()


def why_unusable(torch_version: str, cuda_version: str | None) -> str | None:
    """Return why torch does not see the GPU and what to install, or None if there is no GPU.

    A GPU that is hidden on purpose, by CUDA_VISIBLE_DEVICES or by a scheduler, counts as no GPU.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return _no_driver("nvidia-smi is missing or does not answer")
    first_line = (answer.stdout + answer.stderr).strip().partition("\n")[0]
    if answer.returncode == NO_DEVICES:
        return None
    if answer.returncode or ", " not in first_line:
        return _no_driver(f'nvidia-smi says "{first_line}"')
    gpu, driver = first_line.rsplit(", ", 1)
    return f"torch {torch_version} cannot use the {gpu}: {_mismatch(driver, cuda_version)}"


def _mismatch(driver: str, cuda_version: str | None) -> str:
    """Return what keeps a build of torch from using a driver that works, and the remedy."""
    driver_major = int(driver.partition(".")[0])
    supported = [cuda for cuda, oldest in OLDEST_DRIVERS.items() if oldest <= driver_major]
    if not supported:
        return f"its driver, {driver}, is too old. Install driver {max(OLDEST_DRIVERS.values())}."
    install = f"Install torch and torchvision built for CUDA {max(supported)}"
    if cuda_version is None:
        return f"it was built without CUDA. {install}. {BUILDS}"
    needed = OLDEST_DRIVERS.get(int(cuda_version.partition(".")[0]))
    if needed and driver_major < needed:
        return (
            f"it was built for CUDA {cuda_version}, which needs driver {needed} or later, and the "
            f"driver is {driver}. {install}, or update the driver. {BUILDS}"
        )
    cause = f"CUDA {cuda_version} does not start with driver {driver}"
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        cause += f" and CUDA_VISIBLE_DEVICES={visible}"
    return f'{cause}. `python -c "import torch; torch.cuda.init()"` prints its error.'


def _no_driver(symptom: str) -> str | None:
    if not _is_on_the_bus():
        return None
    return (
        f"This machine has an NVIDIA GPU, but no working driver: {symptom}. Install NVIDIA's "
        "driver and restart the machine. A container must be started with `--gpus all`."
    )


def _is_on_the_bus() -> bool:
    """Return whether Linux lists an NVIDIA GPU, as it does even without a driver."""
    return any(
        vendor.read_text().strip() == NVIDIA_VENDOR
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )
