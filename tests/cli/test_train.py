import numpy as np
import pytest

from tests.datasets.images import image_set, write_idx_folder


def test_digits(cli):
    result = cli("train digits --recipe plain --epochs 30 --engine native --json").json
    assert (result["task"], result["rows"], result["engine"], result["test"]) == ("multiclass", 1797, "native", None)
    assert result["validation"]["accuracy"] > 0.93


def test_a_line_for_each_epoch(cli, tmp_path):
    write_idx_folder(tmp_path / "images")
    command = "train images --recipe plain --hidden 8,8 --activation tanh --optimizer sgd --lr 0.5 --epochs 7"
    out = cli(f"{command} --batch-size 16 --init xavier --dropout 0.1,0").out
    lines = [line for line in out.splitlines() if line.startswith("epoch")]
    assert len(lines) == 7
    assert lines[-1].endswith("test accuracy 1.0000")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere", "not a file or folder"),
        ("nan.npz", "infinite"),
        ("a.npz --hidden 8,x", "--hidden"),
        ("a.npz --activation rlu", "'relu'"),
        ("a.npz --optimizer sdg", "'sgd'"),
        ("a.npz --init normal:x", "normal:0.01"),
        ("a.npz --epochs 0", "at least 1"),
        ("a.npz --lr 1e30 --optimizer sgd", "diverged"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(cli, options, message):
    images, labels = image_set()[:2]
    np.savez("a.npz", X=images, y=labels)
    np.savez("nan.npz", X=np.where(images == 7, np.inf, images), y=labels)
    assert message in cli(f"train {options} --recipe plain", code=2).err
