import json
import os
from pathlib import Path

import PIL.Image
import pytest
from small_wordnet import write_wordnet

from fewbox_common.ingest.inputs import ReadOptions, load_inputs

TINY_CONFIG = Path(__file__).with_name("tiny.yaml")


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """A directory with images/, boxes.json (12 images), points.json (6) and points_truth.json."""
    from fewbox_common.synthetic.scenes import write_task

    directory = tmp_path_factory.mktemp("task")
    write_task(directory, boxed=12, clicked=6, size=(128, 96))
    return directory


@pytest.fixture(scope="session")
def tiny_config():
    """The default preset with tiny networks and random weights, so that no test downloads."""
    return TINY_CONFIG


@pytest.fixture(scope="session")
def wordnet(tmp_path_factory):
    """The real corpus where `make env` has installed it, and elsewhere a small one."""
    import nltk

    try:
        nltk.data.find("corpora/wordnet")
    except LookupError:
        directory = tmp_path_factory.mktemp("nltk_data")
        write_wordnet(directory)
        nltk.data.path.append(str(directory))
        os.environ["NLTK_DATA"] = str(directory)  # for the scripts that tests start


@pytest.fixture
def write_file(tmp_path):
    """Write text, or any other value as JSON, below the test's directory."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return write


@pytest.fixture
def write_image(tmp_path):
    """Save an image in `images`, which has a.jpg of 200x100 from the start."""

    def save(name, size=(200, 100), orientation=None, **options):
        path = tmp_path / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if orientation:
            options["exif"] = PIL.Image.Exif()
            options["exif"][0x0112] = orientation
        PIL.Image.effect_noise(size, 40).save(path, **options)
        return path

    save("a.jpg")
    return save


@pytest.fixture
def load_files(tmp_path, write_image):
    return lambda *files, **options: load_inputs(files, tmp_path / "images", ReadOptions(**options))


@pytest.fixture
def read_objects(load_files):
    """The class, box and point of each object that files hold."""

    def rounded(values):
        return values and tuple(round(value, 2) for value in values)

    def objects(*files, **options):
        pairs = load_files(*files, **options).annotations.iter_objects()
        return [(item.label, rounded(item.box), rounded(item.point)) for _, item in pairs]

    return objects
