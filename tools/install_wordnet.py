"""Put WordNet where NLTK looks for it: install_wordnet.py PREFIX"""

import asyncio
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler


async def install_wordnet(prefix: Path) -> None:
    # nltk_data holds every corpus, and NLTK refuses conda's hard links, so copy out the one.
    packages = await rattler.solve(["conda-forge"], ["nltk_data"])
    selected = [package for package in packages if package.name.normalized == "nltk_data"]
    with TemporaryDirectory(dir=prefix) as staging:
        await rattler.install(selected, Path(staging).resolve(), show_progress=sys.stderr.isatty())
        corpus = next(Path(staging).glob("**/corpora/wordnet"))
        copy = shutil.copytree(corpus, Path(staging, "copy"))
        for path in (copy, *copy.iterdir()):  # NLTK refuses files that other accounts can write
            path.chmod(0o755 if path.is_dir() else 0o644)
        (prefix / "nltk_data/corpora").mkdir(parents=True, exist_ok=True)
        copy.rename(prefix / "nltk_data/corpora/wordnet")


if __name__ == "__main__":
    asyncio.run(install_wordnet(Path(sys.argv[1])))
