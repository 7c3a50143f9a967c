"""Which classes are kinds of which others, by WordNet 3.0."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError

WNID = re.compile(r"n\d{8}")
SENSE = re.compile(r".+\.n\.\d+")
CONFIG_HINT = (
    'Choose senses in the config, where "" leaves a class outside the hierarchy: '
    'MODEL.HIERARCHY.SENSES [["cat", "cat.n.01"], ["tvmonitor", ""]]'
)


def find_ancestor_pairs(
    classes: Sequence[str], senses: Mapping[str, str], hint: str = CONFIG_HINT
) -> list[list[int]]:
    """Return every [ancestor, descendant] among `classes`, each once, however many paths join them.

    A class is a wnid, a sense such as "cat.n.01", a noun with one sense, or a key of `senses`.
    """
    diagnostics = Diagnostics()
    class_indices: dict[Any, int] = {}
    for index, name in enumerate(classes):
        sense_name = senses.get(name, name)
        if not sense_name:
            continue
        synsets = _find_synsets(sense_name)
        if not synsets:
            diagnostics.add_problem("unknown", f"WordNet has no noun {sense_name!r}.")
        elif len(synsets) > 1:
            choices = "".join(f"\n    {sense.name()}: {sense.definition()}" for sense in synsets)
            diagnostics.add_problem(
                "ambiguous", f"{name!r} has several senses in WordNet:{choices}"
            )
        elif (first := class_indices.setdefault(synsets[0], index)) != index:
            both = f"{classes[first]!r} and {name!r} are both {synsets[0].name()}"
            diagnostics.add_problem("same", f"{both}. Give them one name, or different senses.")
    if diagnostics.problem_count:
        raise UserError("\n".join([*diagnostics.problems, hint]))
    return sorted(
        [class_indices[ancestor], index]
        for synset, index in class_indices.items()
        for ancestor in {step for path in synset.hypernym_paths() for step in path[:-1]}
        if ancestor in class_indices
    )


def _find_synsets(name: str) -> list[Any]:
    from nltk.corpus.reader.wordnet import WordNetError

    wordnet = load_wordnet()
    # For an offset where no synset starts, NLTK warns and gives None.
    with suppress(WordNetError, ValueError), warnings.catch_warnings(action="ignore"):
        if WNID.fullmatch(name):
            synset = wordnet.synset_from_pos_and_offset("n", int(name[1:]))
            return [synset] if synset else []
        if SENSE.fullmatch(name):
            return [wordnet.synset(name)]
        return list(dict.fromkeys(wordnet.synsets("_".join(name.split()), "n")))
    return []


@cache
def load_wordnet() -> Any:
    """Return NLTK's reader. It downloads the corpus unless `make env` has installed it."""
    import nltk  # slow to import, and a saved model does without it
    from nltk.corpus import wordnet

    try:
        wordnet.ensure_loaded()
    except LookupError as error:
        if not nltk.download("wordnet", quiet=True):
            raise UserError(
                "WordNet is not installed, and could not be downloaded. Run `make env`, or copy "
                "NLTK's corpora/wordnet into a directory and name that directory in NLTK_DATA."
            ) from error
    return wordnet
