import json
import re
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import fewbox
from fewbox.pipelines.settings import Settings
from fewbox_common.formats.coco import read_coco
from fewbox_common.images.decoding import convert_array_to_rgb, convert_pil_to_rgb, read_image
from fewbox_common.modeling.backbone import TimmTrunk
from fewbox_common.modeling.necks import ProjectionNeck

ROOT = Path(__file__).parents[3]
CLICK = (60, 40, "leaf")


@pytest.fixture(scope="module")
def labeller(label_run):
    return fewbox.Labeller(label_run)


@pytest.fixture
def photo(task):
    return task / "images/scene_001.png"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(page, task, tiny_config, detector_config, tmp_path, monkeypatch, capsys):
    """As written, but for the presets, whose tiny versions need no download."""
    tiny = {"GroupRCNN": tiny_config, "CSRFCN": detector_config}
    monkeypatch.setattr(
        Settings, "find_config", lambda _, presets, has_gpu: tiny[presets.parent.name]
    )
    shutil.copytree(task, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    exec("".join(examples), {})
    assert "berry" in capsys.readouterr().out


def test_a_labeller_gives_the_boxes_that_its_run_gave(labeller, label_run, task):
    images = read_coco(label_run / "boxes.json").images
    paths = [task / "images" / image.file_name for image in images]
    clicks = [[(*item.point, item.label) for item in image.objects] for image in images]
    batch = labeller.label_batch(iter(paths), clicks)
    for image, path, own, in_batch in zip(images, paths, clicks, batch, strict=True):
        forms = (str(path), PIL.Image.open(path), np.asarray(PIL.Image.open(path)))
        for found in (in_batch, *(labeller.label(form, own) for form in forms)):
            assert found.labels == [item.label for item in image.objects]
            np.testing.assert_allclose(found.xyxy, [o.box for o in image.objects], atol=0.07)
            np.testing.assert_allclose(found.scores, [o.score for o in image.objects], atol=1e-3)


def test_a_detector_finds_what_the_command_finds(train_run, task, tmp_path):
    listed = {"file": task / "points.json", "min_score": 0.05}
    summary = fewbox.detect(train_run, task / "images", tmp_path, **listed)
    assert summary == json.loads((tmp_path / "summary.json").read_bytes()) and summary["made_boxes"]
    detector, images = fewbox.Detector(train_run), read_coco(tmp_path / "dataset.json").images
    pictures = [PIL.Image.open(task / "images" / image.file_name) for image in images]
    batch = detector.detect_batch(np.stack(pictures), 0.05)
    for image, picture, in_batch in zip(images, pictures, batch, strict=True):
        for found in (in_batch, detector.detect(picture, 0.05)):
            assert found.labels == [item.label for item in image.objects]
            np.testing.assert_allclose(found.xyxy, [o.box for o in image.objects], atol=0.02)
    assert detector.detect(pictures[0], min_score=1).xyxy.shape == (0, 4)


def test_one_more_click_runs_no_backbone_unless_the_pixels_changed(labeller, photo, monkeypatch):
    passes, forward = [], TimmTrunk.forward
    monkeypatch.setattr(TimmTrunk, "forward", lambda *given: passes.append(1) or forward(*given))
    pixels = 255 - read_image(photo)
    image = labeller.open(pixels)
    first, second = image.click(*CLICK), image.click(70, 44, "leaf")
    both = labeller.label(pixels, [CLICK, (70, 44, "leaf")])
    assert len(first) == len(second) == len(passes) == 1
    np.testing.assert_allclose(second.xyxy[0], both.xyxy[1], atol=0.07)
    pixels[:] = 0  # a tool may draw on its array
    image.undo(), image.undo()
    assert list(image.click(*CLICK)) == list(first) and len(passes) == 1
    labeller.label(pixels, [CLICK])
    assert len(passes) == 2


def test_one_more_click_on_the_same_tile_runs_only_the_heads(label_run, photo, monkeypatch):
    tiling = {"INPUT.VIEWS.TILE_SCALE": 1.0, "INPUT.VIEWS.TILE_ABOVE_OBJECTS": 0}
    image = fewbox.Labeller(label_run, opts=tiling).open(np.tile(read_image(photo), (4, 4, 1)))
    image.click(*CLICK)
    monkeypatch.setattr(TimmTrunk, "forward", None)
    monkeypatch.setattr(ProjectionNeck, "forward", None)
    assert image.click(10, 10, "leaf").labels == ["leaf"]


def test_a_tuned_backbone_also_runs_only_for_the_first_click(label_run, photo, monkeypatch):
    image = fewbox.Labeller(label_run, opts={"MODEL.TRUNK.TUNED_LEVELS": 2}).open(photo)
    first = image.click(*CLICK)
    image.undo()
    monkeypatch.setattr(TimmTrunk, "forward", None)
    assert list(image.click(*CLICK)) == list(first)


def test_no_clicks_give_no_boxes(labeller, photo):
    assert list(labeller.label(photo, [])) == [] and labeller.label_batch([], []) == []


@pytest.mark.parametrize(
    ("clicks", "words"),
    [
        ([(60, 40, "leave")], "has: berry"),
        ([(60, 400, "leaf")], "128x96"),
        ([(float("nan"), 4, "leaf")], "outside"),
        ([(60, 40)], "x, y, class"),
        (CLICK, "list of clicks"),
    ],
)
def test_bad_clicks_are_named(labeller, photo, clicks, words):
    with pytest.raises(fewbox.UserError, match=words):
        labeller.label(photo, clicks)


@pytest.mark.parametrize(
    "image", [np.zeros((3, 96, 128)), np.zeros((0, 5, 3)), np.array([["a"]]), ["a.png"], "gone.png"]
)
def test_what_is_no_image_is_refused(labeller, image):
    with pytest.raises(fewbox.UserError):
        labeller.label(image, [])


def test_one_image_is_no_batch(labeller, photo):
    for image in (str(photo), read_image(photo)):
        with pytest.raises(fewbox.UserError, match="list of images"):
            labeller.label_batch(image, [[CLICK]])
    with pytest.raises(fewbox.UserError, match="for each image"):
        labeller.label_batch([photo, photo], [[CLICK]])


def test_images_in_memory_look_as_their_files_do(tmp_path):
    ramp = np.arange(256).reshape(16, 16)
    rgba = np.dstack([ramp, ramp.T, 255 - ramp, ramp]).astype(np.uint8)
    for pixels in (ramp.astype(np.uint8), (16 * ramp).astype(np.uint16), ramp > 99, rgba):
        PIL.Image.fromarray(pixels).save(tmp_path / "a.png")
        assert np.array_equal(convert_array_to_rgb(pixels), read_image(tmp_path / "a.png"))
    assert np.array_equal(convert_array_to_rgb(rgba / 255), convert_array_to_rgb(rgba))
    assert np.array_equal(convert_array_to_rgb(rgba[..., :3].astype(int)), rgba[..., :3])
    turned = PIL.Image.Exif()
    turned[0x0112] = 6
    for name in ("turned.jpg", "turned.tif"):
        PIL.Image.fromarray(rgba[:8, :, :3]).save(tmp_path / name, exif=turned)
        with (tmp_path / name).open("rb") as file:
            shown = convert_pil_to_rgb(PIL.Image.open(file))
        assert shown.shape == (16, 8, 3) and np.array_equal(shown, read_image(tmp_path / name))


def test_files_are_checked_converted_and_scored(task, tmp_path):
    truth = str(task / "points_truth.json")
    (table,) = fewbox.convert(truth, to="csv", out=tmp_path)["paths"]
    counts = fewbox.check(table, task / "images", reading=fewbox.ReadOptions(ignore={"leaf"}))
    assert counts["ok"] and list(counts["classes"]) != [] and "leaf" not in counts["classes"]
    assert fewbox.evaluate(truth, table)["AP"] == pytest.approx(100)


def test_options_for_reading_are_checked_and_a_lone_name_is_one_name():
    assert fewbox.ReadOptions(ignore="bobcat").ignore == {"bobcat"}
    for bad in ({"units": "pixel"}, {"exif": "up"}, {"pixel_size": -1}, {"encoding": "nope"}):
        with pytest.raises(fewbox.UserError):
            fewbox.ReadOptions(**bad)


def test_an_option_of_another_call_is_refused(tmp_path):
    with pytest.raises(TypeError, match="minutes"):
        fewbox.detect(tmp_path, tmp_path, tmp_path, minutes=1)


def test_the_estimate_goes_by_this_runs_boxes_alone(label_run, task, tmp_path):
    content = json.loads((task / "points.json").read_bytes())
    stray = {**content["annotations"][0], "id": 9, "bbox": [0, 0, 1, 1], "origin": "made"}
    del stray["point"]
    content["annotations"].append({**stray, "score": 0.01})
    (tmp_path / "more.json").write_text(json.dumps(content))
    summary = fewbox.label(tmp_path / "more.json", task / "images", tmp_path / "o", model=label_run)
    earlier = json.loads((label_run / "summary.json").read_bytes())
    assert summary["made_boxes"] == earlier["made_boxes"] + 1
    assert summary["estimate"] == earlier["estimate"]


@pytest.mark.parametrize(
    "options",
    [{"minutes": 0}, {"seed": -1}, {"format": "pdf"}, {"num_gpus": 0}, {"preset": "best"}],
    ids=str,
)
def test_bad_options_are_refused_before_any_work(options, task, tiny_config, tmp_path):
    files, out = task / "boxes.json", tmp_path / "run"
    with pytest.raises(fewbox.UserError):
        fewbox.label(files, task / "images", out, config=tiny_config, **options)
    assert not out.exists()
