"""Install detectron2 into the running Python environment: python -m fewbox.install

This is the only module that works around detectron2's age:
- It is not on PyPI, and no build exists for Python 3.14 with the current torch. fewbox calls none
  of its compiled operators, so the Python files of conda-forge's package are installed with a
  `_C` module that has only the two version strings which `collect_env_info` reads.
- torch 2.16 removed `torch.jit.script`, which detectron2 and fvcore apply on import. They only use
  it as an optimisation, so the installed package defines it as the identity function.
"""

import asyncio
import compileall
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler
from rattler.package_streaming import download_and_extract

# The Python files are identical in every build, so this one serves all platforms.
PACKAGE = "detectron2 ==0.6 cpu_py312*"
C_MODULE = "get_compiler_version = get_cuda_version = lambda: 'not compiled'\n"
JIT_SHIM = """
import torch.jit

vars(torch.jit).setdefault("script", lambda function: function)  # added by fewbox.install
"""


async def download_package(destination: Path) -> None:
    query = rattler.Gateway().query(["conda-forge"], ["linux-64"], [PACKAGE], recursive=False)
    records = [record for subdirectory in await query for record in subdirectory]
    newest = max(records, key=lambda record: record.build_number)
    await download_and_extract(rattler.Client(), newest.url, destination, newest.sha256)


def install_detectron2(site_packages: Path) -> None:
    with TemporaryDirectory(dir=site_packages) as temporary:
        asyncio.run(download_package(Path(temporary)))
        (package,) = Path(temporary).glob("lib/*/site-packages/detectron2")
        for compiled in [*package.glob("_C.*"), *package.rglob("*.pyc")]:
            compiled.unlink()
        (package / "_C.py").write_text(C_MODULE, encoding="utf-8")
        with (package / "__init__.py").open("a", encoding="utf-8") as file:
            file.write(JIT_SHIM)
        compileall.compile_dir(shutil.move(package, site_packages), quiet=2)


if __name__ == "__main__":
    try:
        if not find_spec("detectron2"):
            install_detectron2(Path(sysconfig.get_path("purelib")))
    except Exception as error:  # rattler's network errors share no base class
        sys.exit(f"detectron2 could not be installed from conda-forge: {error}")
    print("detectron2 is installed.")
