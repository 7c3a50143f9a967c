"""tools/install_wordnet.py, with a mock of the conda package."""

import asyncio
import runpy
from unittest.mock import AsyncMock

import rattler
from paths import ROOT


def test_only_the_owner_can_write_the_corpus(tmp_path, monkeypatch):
    async def unpack_package(packages, prefix, **options):
        corpus = prefix / "nltk_data/corpora/wordnet"
        corpus.mkdir(parents=True)
        (corpus / "noun.exc").write_text("geese goose")
        (corpus / "noun.exc").chmod(0o664)
        corpus.chmod(0o775)

    monkeypatch.setattr(rattler, "solve", AsyncMock(return_value=[]))
    monkeypatch.setattr(rattler, "install", unpack_package)
    install_wordnet = runpy.run_path(str(ROOT / "tools/install_wordnet.py"))["install_wordnet"]
    asyncio.run(install_wordnet(tmp_path))
    path = tmp_path / "nltk_data/corpora/wordnet/noun.exc"
    assert path.read_text() == "geese goose"
    assert [item.stat().st_mode & 0o777 for item in (path.parent, path)] == [0o755, 0o644]
