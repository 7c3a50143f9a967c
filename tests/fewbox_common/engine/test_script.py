import pytest
from paths import TINY_LABELLER_CONFIG

from fewbox_common.engine.script import run_script
from group_rcnn.config import PROJECT


def test_resume_does_not_retrain_over_a_model_without_a_checkpoint(tmp_path, monkeypatch, capsys):
    (tmp_path / "model").mkdir()
    arguments = ["--config-file", TINY_LABELLER_CONFIG, "--resume", "OUTPUT_DIR", tmp_path]
    monkeypatch.setattr("sys.argv", ["train_net.py", *map(str, arguments)])
    with pytest.raises(SystemExit, match="2"):
        run_script(PROJECT, None, None)
    assert "holds a model, and no checkpoint" in capsys.readouterr().err
