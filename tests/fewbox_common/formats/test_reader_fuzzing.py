"""Corrupt files end in a message or in a result that can be written, never in a traceback."""

import contextlib
import json
import os
import random
import re
import zipfile

import pytest
from format_samples import SAMPLES

from fewbox_common.errors import UserError
from fewbox_common.formats import OUTPUT_FORMATS, export
from fewbox_common.ingest.inputs import ReadOptions, load_inputs

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "30"))
VALUES = [None, True, -1, 0, 1e-320, 1e308, 10**400, float("nan"), "", "..", "\0", "\ud800"]
VALUES += [[], {}, [[]], [None], {"a": {}}, "a" * 300, [1, 2, 3], "http://[", "a.jpg"]
WORDS = ["", "-1", "0", "1e999", "nan", '"', ",", ";", "\n", "<", "&#1;", "\0", "x", "1,5", "{}"]


def corrupt_value(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    copy = value.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = corrupt_value(copy[key], rng)
    return copy


def corrupt_content(content, rng):
    if not isinstance(content, str):
        return json.dumps(corrupt_value(content, rng))
    tokens = re.findall(r"[\w.]+|\W", content)
    for _ in range(rng.randint(1, 2)):
        tokens[rng.randrange(len(tokens))] = rng.choice(WORDS + tokens[:15])
    return "".join(tokens)


@pytest.mark.parametrize("case", SAMPLES)
@pytest.mark.usefixtures("write_image")
def test_corrupt_file(case, write_file, tmp_path):
    name, content, _ = SAMPLES[case]
    rng = random.Random(case)
    for index in range(ROUND_COUNT):
        path = write_file(name, corrupt_content(content, rng))
        images = rng.choice([None, tmp_path / "images"])
        try:
            inputs = load_inputs([path], images, ReadOptions(skip_bad=rng.random() < 0.3))
        except UserError as error:
            assert name in str(error)
            continue
        for _, item in inputs.annotations.iter_objects():
            assert item.point or item.box[0] < item.box[2]
        with contextlib.suppress(UserError):
            export(inputs, rng.choice(list(OUTPUT_FORMATS)), tmp_path / f"out_{index}")


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow warns about corrupt metadata
@pytest.mark.parametrize("name", ["x.zip", "data.yaml", "b.jpg", "b.png", "b.tif", "b.webp"])
def test_corrupt_bytes(name, write_file, write_image, load_files, tmp_path):
    path = input_path = write_file(
        name, "train: images\nkpt_shape: [1, 2]\nnames: {0: cat, 1: dog}\n"
    )
    write_file("labels/a.txt", "0 .2 .3 .2 .4 .2 .3")
    if name == "x.zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(*SAMPLES["cvat"][:2])
    elif name != "data.yaml":
        path, input_path = (
            write_image(name, (16, 8), orientation=6),
            write_file("x.csv", "image,class\nb,cat"),
        )
    original, rng = path.read_bytes(), random.Random(name)
    for _ in range(ROUND_COUNT):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.choice([0, 255, *b"[{:&*!", rng.randrange(256)])
        path.write_bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])
        try:
            assert all(image.width for image in load_files(input_path).annotations.images)
        except UserError as error:
            assert str(tmp_path) in str(error)
