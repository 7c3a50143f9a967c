"""Create an environment with Python, a torch for this machine and fewbox: create_env.py PREFIX

It runs on any Python from 3.10, and takes the version in .python-version from conda-forge.
"""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

GPU_QUERY = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
KERNEL_TEST = "import torch; (torch.ones(1, device='cuda') + 1).item()"
PYPI = ""  # its torch is built with CUDA 13: compute capability 7.5 and driver 580, or later


def query_gpus() -> list[tuple[float, int]]:
    """Return the compute capability and the driver's major version of each NVIDIA GPU."""
    if not shutil.which(GPU_QUERY[0]):
        return []
    result = subprocess.run(GPU_QUERY, capture_output=True, text=True)
    rows = [line.split(",") for line in result.stdout.splitlines() if not result.returncode]
    return [(float(capability), int(driver.split(".")[0])) for capability, driver in rows]


def list_torch_backends(gpus: list[tuple[float, int]]) -> list[str]:
    """Return the values of uv's --torch-backend to try, in order."""
    if not gpus:
        return ["cpu", PYPI]  # the CPU build is gigabytes smaller, but a PyPI mirror lacks it
    if all(capability >= 7.5 and driver >= 580 for capability, driver in gpus):
        return [PYPI]
    return ["cu128" if max(gpus)[0] >= 10 else "cu126", PYPI]


def install_packages(python: Path, backend: str) -> bool:
    command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs"]
    command += ["--python", str(python), "--upgrade", "--editable", ".[test]"]
    command += ["--torch-backend", backend] if backend else []
    return not subprocess.run(command, capture_output=backend != PYPI).returncode


async def install_python(prefix: Path) -> None:
    version = Path(".python-version").read_text(encoding="utf-8").strip()
    machine = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    specs = [f"python {version}.* *_cp{version.replace('.', '')}", "pip"]
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=sys.stderr.isatty())


def create_environment(prefix: Path) -> None:
    print(f"Installing Python, torch and fewbox into {prefix}", flush=True)
    asyncio.run(install_python(prefix.resolve()))
    python, gpus = prefix / "bin" / "python", query_gpus()
    if not any(install_packages(python, backend) for backend in list_torch_backends(gpus)):
        sys.exit("The packages could not be installed.")
    subprocess.run([python, "-m", "fewbox.install"], check=True)
    if gpus and subprocess.run([python, "-c", KERNEL_TEST], capture_output=True).returncode:
        print("The installed torch cannot run on this GPU, so give fewbox --device cpu.")


if __name__ == "__main__":
    create_environment(Path(sys.argv[1]))
