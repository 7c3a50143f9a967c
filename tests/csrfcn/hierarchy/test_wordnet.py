import nltk
import pytest

from csrfcn.hierarchy.wordnet import find_ancestor_pairs, load_wordnet
from fewbox_common.errors import UserError

pytestmark = pytest.mark.usefixtures("wordnet")


def test_wnids_senses_and_plain_nouns():
    # WordNet reaches "animal" from "dog" by two paths: as a canine and as a domestic animal.
    classes = ["n00015388", "dog.n.01", "Poodle", "tabby cat", "domestic animal", "RBC", "bus"]
    pairs = find_ancestor_pairs(classes, {"RBC": "", "bus": "bus.n.01"})
    assert pairs == [[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [4, 1], [4, 2], [4, 3]]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["crane"], r"(?s)several senses.*crane\.n\.04: lifts.*crane\.n\.05"),
        (["tvmonitor"], "no noun 'tvmonitor'"),
        (["n00000001"], "no noun 'n00000001'"),
        (["dog.n.99"], "no noun 'dog.n.99'"),
        (["aeroplane", "airplane"], "both airplane.n.01"),
    ],
)
def test_no_sense_is_guessed(classes, message):
    with pytest.raises(UserError, match=message):
        find_ancestor_pairs(classes, {})


class MissingCorpus:
    def ensure_loaded(self):
        raise LookupError


def test_a_missing_corpus_is_fetched_or_explained(monkeypatch):
    downloads, corpus = [], MissingCorpus()
    monkeypatch.setattr("nltk.corpus.wordnet", corpus)

    def download_once(name, quiet):
        downloads.append(name)
        return len(downloads) == 1

    monkeypatch.setattr(nltk, "download", download_once)
    assert load_wordnet.__wrapped__() is corpus
    with pytest.raises(UserError, match="make env"):
        load_wordnet.__wrapped__()
    assert downloads == ["wordnet", "wordnet"]
