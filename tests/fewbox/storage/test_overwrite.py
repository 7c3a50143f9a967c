"""No command changes an earlier result or an input until the replacement is complete."""

import errno
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import fewbox
from fewbox.cli import main
from fewbox.pipelines import label_run as label_module
from fewbox.pipelines import outputs, train_run
from fewbox.server.session import Session
from fewbox.storage import staging
from fewbox.storage.run_directory import RunDirectory
from fewbox_common.engine.hooks import CheckpointHook
from group_rcnn import training
from group_rcnn.predictor import ClickPredictor

BOX = (11.0, 12.5, 43.0, 44.25)
BBOX = [11.0, 12.5, 32.0, 31.75]


def read_tree(root):
    """Return the content of the visible files, without the feature cache."""
    paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    visible = (p for p in paths if not any(n.startswith((".", "feature_")) for n in p.parts))
    return {path: (root / path).read_bytes() for path in visible}


def raise_disk_full(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def review_box(run, index, box):
    with (directory := RunDirectory(run)).lock():
        session = Session(directory, None)
        session.save_box(index, box)
        session.publish()
    return session.queue[index][1]


@pytest.fixture(scope="module")
def run_train(task, tiny_config, detector_config):
    def train(out, **options):
        files, options = [task / "boxes.json", task / "points.json"], dict(options)
        options.setdefault("labeller", tiny_config)
        return fewbox.train(files, task / "images", out, config=detector_config, **options)

    return train


def test_a_failure_at_each_stage_keeps_the_earlier_run(run, run_label, monkeypatch):
    before = read_tree(run)
    assert run_label(run, "--overwrite", "--opts", "SOLVER.BASE_LR", "1e9") == 2
    for owner, name in (
        (CheckpointHook, "save"),
        (ClickPredictor, "predict"),
        (label_module, "save_model"),
        (outputs, "export"),
        (staging, "_move_path"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, raise_disk_full)
            assert run_label(run, "--overwrite", "--seed", "1") == 2
        assert read_tree(run) == before, name
    monkeypatch.setattr(training, "train_labeller", None)  # it resumes with the trained model
    assert run_label(run, "--overwrite", "--seed", "1") == 0
    model = Path("model/model.safetensors")
    assert read_tree(run)[model] != before[model]
    assert not (run / "export").exists() and not (run / ".pending").exists()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_swap_is_undone_after_a_failure_at_any_move(run, run_label, monkeypatch, is_killed):
    with monkeypatch.context() as patch:
        patch.setattr(staging, "_move_path", raise_disk_full)
        assert run_label(run, "--overwrite", "--model", shutil.copytree(run, f"{run}2")) == 2
    before, move_path = read_tree(run), staging._move_path
    moves = []

    def move_or_fail(source, destination):
        moves.append(source)
        (raise_disk_full if len(moves) == failing_move else move_path)(source, destination)

    names = ["model", "boxes.json", "dataset.json", "run.json"]
    for failing_move in range(1, 2 * len(names) + 2):
        moves.clear()
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(staging, "_move_path", move_or_fail)
            if is_killed:
                patch.setattr(staging, "roll_back_swap", lambda path: None)
            staging.swap_outputs(run / ".pending", names, ["export"], {})
        if is_killed:
            RunDirectory(run).recover()
        assert read_tree(run) == before, failing_move
    assert run_label(run, "--overwrite", "--model", f"{run}2") == 0


def test_train_replaces_a_labeller_only_on_request_and_only_with_the_detector(
    label_run, run_train, tmp_path, monkeypatch, capsys
):
    labeller = shutil.copytree(label_run, tmp_path / "labeller")
    before = read_tree(labeller)
    with pytest.raises(fewbox.UserError, match="labeller holds a finished run"):
        run_train(tmp_path)
    for out in (tmp_path, labeller):
        with pytest.raises(fewbox.UserError, match="is an input"):
            run_train(out, labeller=labeller, overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(fewbox.UserError, match="disk is full"):
        patch.setattr(train_run, "train_detector", raise_disk_full)
        run_train(tmp_path, overwrite=True)
    assert read_tree(labeller) == before
    with monkeypatch.context() as patch:
        patch.setattr(training, "train_labeller", None)
        run_train(tmp_path, overwrite=True)
    assert read_tree(labeller) != before and not (labeller / "export").exists()

    assert main(["review", str(tmp_path)]) == 2
    assert capsys.readouterr().err.endswith(f"fewbox review {labeller}\n")
    review_box(labeller, 0, BOX)
    assert run_train(tmp_path)["corrected_boxes"] == 1
    assert (labeller / "corrections.jsonl").exists() and not list(tmp_path.rglob("*_edited_*"))


def test_every_kind_of_input_is_protected(run, run_label, task, tmp_path, capsys):
    (tmp_path / "derived.yaml").write_text("_BASE_: run/config.yaml\n")
    (tmp_path / "link").symlink_to(run / "model")
    (run / "export/images").symlink_to(task / "images")
    (tmp_path / "images").symlink_to(run / "export/images")
    before = read_tree(run)
    for options in (
        ["--model", tmp_path / "link"],
        ["--opts", "CACHE.DIR", run / "model/cache"],
        ["--opts", "MODEL.TRUNK.WEIGHTS", run / "model"],
    ):
        assert run_label(run, "--overwrite", *options) == 2
        assert "is an input" in capsys.readouterr().err
    files = [task / "boxes.json", task / "points.json"]
    for images, config in ((tmp_path, None), (task, tmp_path / "derived.yaml")):
        with pytest.raises(fewbox.UserError, match="is an input"):
            fewbox.label(files, images / "images", run, config=config, overwrite=True)
    assert read_tree(run) == before


@pytest.mark.parametrize("name", ["dataset.json", "boxes.json"])
def test_edits_survive_reviews_and_a_rerun(run, run_label, name):
    item = review_box(run, 0, BOX)
    content = json.loads((run / name).read_bytes())
    others = [entry for entry in content["annotations"] if entry["id"] != item.unique_id]
    others[0]["bbox"] = [1, 2, 3, 4]
    content["annotations"].remove(others[1])
    (run / name).write_text(json.dumps(content))

    review_box(run, 0, (11, 12.5, 43, 50))
    (corrected,) = (entry for entry in content["annotations"] if entry["bbox"] == BBOX)
    corrected.update(bbox=[11, 12.5, 32, 37.5], area=1200)
    assert json.loads((run / name).read_bytes()) == content
    assert not list(run.glob("*_edited_*"))

    assert run_label(run) == 0
    (kept,) = run.glob("*_edited_*")
    assert json.loads(kept.read_bytes()) == content
    assert kept.name in json.loads((run / "summary.json").read_bytes())["notes"][-1]


@pytest.mark.parametrize("is_valid", [True, False])
def test_an_edit_that_a_review_cannot_merge_is_kept_in_a_copy(run, is_valid):
    content = json.loads((run / "boxes.json").read_bytes())
    for entry in content["annotations"]:
        entry["bbox"] = [1, 2, 3, 4]
    (run / "boxes.json").write_text(text := json.dumps(content) if is_valid else "{")
    review_box(run, 0, BOX)
    assert (run / "boxes_edited_1.json").read_text() == text
    assert BBOX in [e["bbox"] for e in json.loads((run / "boxes.json").read_bytes())["annotations"]]


def test_a_failed_review_changes_no_output(run, monkeypatch):
    before = read_tree(run)
    monkeypatch.setattr(outputs, "export", raise_disk_full)
    with suppress(fewbox.UserError):
        review_box(run, 0, BOX)
    assert read_tree(run).items() - before.items() == {
        (Path("corrections.jsonl"), (run / "corrections.jsonl").read_bytes())
    }


def test_labelme_export_refers_to_the_images(label_run, run_label, task, tmp_path):
    assert run_label(tmp_path, "--model", label_run, "--format", "labelme") == 0
    file = tmp_path / "export/labelme/scene_001.json"
    image = file.parent / json.loads(file.read_bytes())["imagePath"]
    assert image.samefile(task / "images/scene_001.png")


@pytest.mark.parametrize("name", ["model", "model/nested", "checkpoints", ".pending"])
def test_an_output_is_refused_where_another_run_would_delete_it(run, task, name):
    before = read_tree(run)
    with pytest.raises(fewbox.UserError, match="belongs to a run"):
        fewbox.label(task / "points.json", task / "images", run / name, model=run, overwrite=True)
    with pytest.raises(fewbox.UserError, match="belongs to a run"):
        fewbox.convert(task / "boxes.json", to="coco", out=run / name, overwrite=True)
    assert read_tree(run) == before


def test_a_copy_of_a_detectors_config_leaves_no_cache_in_that_run(task, detector_config, tmp_path):
    inputs, first = (task / "boxes.json", task / "images"), tmp_path / "first"
    fewbox.train(*inputs, first, config=detector_config)
    config = shutil.copy(first / "config.yaml", tmp_path)
    for out in (tmp_path / "second", first):
        fewbox.train(*inputs, out, config=config, overwrite=True)
        assert not list(tmp_path.rglob("feature_cache"))
