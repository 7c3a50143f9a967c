"""The few nouns that the tests need, in WordNet's file format, so that they need no download."""

from collections import defaultdict

# A wnid is its line's offset in data.noun. A word's senses are numbered in this order.
SYNSETS = {  # offset: words, offsets of its hypernyms
    15388: ("animal", []),
    1317541: ("domestic_animal", [15388]),
    2083346: ("canine", [15388]),
    2084071: ("dog", [2083346, 1317541]),
    2088364: ("beagle", [2084071]),
    2110958: ("pug", [2084071]),
    2113335: ("poodle", [2084071]),
    2120997: ("feline", [15388]),
    2121620: ("cat", [2120997]),
    2123045: ("tabby_cat", [2121620, 1317541]),
    2691156: ("airplane aeroplane", []),
    2924116: ("bus", []),
    3619890: ("kitchen", []),
    7749582: ("lemon", []),
    7742704: ("berry", []),
    13137409: ("berry", []),
    **dict.fromkeys((100, 200, 300), ("crane", [])),  # so that the next two are senses 4 and 5
    3126707: ("crane", []),
    2012849: ("crane", [15388]),
    13152742: ("leaf", []),
}
DEFINITIONS = {3126707: "lifts loads"}


def write_wordnet(nltk_data):
    directory = nltk_data / "corpora/wordnet"
    directory.mkdir(parents=True)
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc", "index.sense"):
            (directory / name).touch()
    (directory / "lexnames").write_text("00 noun.all 1\n")
    senses = defaultdict(list)
    with (directory / "data.noun").open("wb") as data:
        for offset, (names, parents) in SYNSETS.items():
            words = names.split()
            fields = [f"{offset:08} 00 n {len(words):02}", *(f"{word} 0" for word in words)]
            fields += [f"{len(parents):03}", *(f"@ {parent:08} n 0000" for parent in parents)]
            data.seek(offset)
            data.write(f"{' '.join(fields)} | {DEFINITIONS.get(offset, names)}\n".encode())
            for word in words:
                senses[word].append(f"{offset:08}")
    with (directory / "index.noun").open("w") as index:
        for word, offsets in senses.items():
            index.write(f"{word} n {len(offsets)} 0 {len(offsets)} 0 {' '.join(offsets)}\n")
