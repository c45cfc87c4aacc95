import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

from rpsa_cvx import datasets, experiments
from rpsa_cvx.cli import main
from rpsa_cvx.cli.reproduce import NAMES
from rpsa_cvx.experiments.protocol import PROTOCOLS


def reproduce(*arguments):
    return CliRunner().invoke(main, ["reproduce", *arguments])


@pytest.fixture(autouse=True)
def own_data(tmp_path, monkeypatch):
    """400 bundled digits in the folder "mine", in three formats."""
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    views, y = datasets.load_digits().subset(slice(0, 400))
    np.save("mine/image.npy", views.arrays[0])
    sparse.save_npz("mine/tags.npz", sparse.csr_array(views.arrays[1]))
    np.savetxt("mine/labels.csv", y + 100, fmt="%d")
    np.savetxt("mine/train.csv", np.arange(400) < 200, fmt="%d")


def test_the_command_offers_every_protocol():
    assert sorted(PROTOCOLS) == sorted(NAMES)


def test_a_run_writes_its_table_figure_and_record():
    run = reproduce("tags", "--quick", "--data", "mine", "--json", "--seed", "3")
    record = json.loads(run.stdout)
    assert run.exit_code == 0 and "tags: testing" in run.stderr
    assert record == json.loads(Path("results/tags.json").read_text())
    assert record["arguments"] == {"seed": 3, "quick": True}
    assert record["splits"][0]["test"] == list(range(200, 400))
    assert record["conventions"]["interpolation"] is None and "numpy" in record["versions"]
    assert all("preprocessing" in fit["setting"] or "chosen" in fit for fit in record["fits"])
    assert "published LCFS" in Path("results/tags.txt").read_text()
    assert Path("results/tags-precision-scope.png").is_file()


def test_a_record_alone_gives_the_same_numbers_with_any_number_of_jobs():
    first = reproduce("tags", "--quick", "--data", "mine", "--seed", "5", "-o", "out", "-q")
    again = reproduce("--from-record", "out/tags.json", "--jobs", "2")
    assert (first.exit_code, again.exit_code, first.stderr) == (0, 0, "")
    assert first.stdout == again.stdout and "agrees" in again.stderr
    assert not Path("results").exists()


def test_the_reserved_file_names_may_be_in_any_case():
    Path("mine/train.csv").rename("mine/Train.CSV")
    Path("mine/labels.csv").rename("mine/LABELS.csv")
    data = experiments.read_folder("mine")
    assert list(data.views) == ["image", "tags"] and data.train.tolist() == list(range(200))


def test_a_rerun_notices_another_score_and_other_data():
    record = experiments.reproduce("tags", "mine", quick=True).to_dict()
    record["tables"]["mAP on mine/"]["PCA + PLS"]["mean"] += 0.001
    Path("edited.json").write_text(json.dumps(record))
    run = reproduce("--from-record", "edited.json")
    assert run.exit_code == 1 and run.stderr.count(": recorded") == 1
    assert "PCA + PLS / mean: recorded" in run.stderr
    np.save("mine/image.npy", np.load("mine/image.npy") + 1)
    run = reproduce("--from-record", "edited.json")
    assert run.exit_code == 2 and "made from other data" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        ("", {}, "Give NAME"),
        ("wiki --from-record mine/train.csv", {}, "from the record"),
        ("--from-record mine/train.csv", {}, "is not the record of a protocol"),
        ("tags --data .", {}, "no file of classes"),
        ("tags --data mine", {"image.csv": "1"}, "both image.csv and image.npy"),
        ("tags --data mine", {"train.csv": "2\n" * 400}, "must hold 1 for training items"),
        ("tags --data mine", {"z.csv": "0.5,1.5\n" * 7}, "7 items where 400 are expected"),
        ("tags --data mine -o mine/train.csv/out", {}, "mine/train.csv"),
    ],
)
def test_bad_input_is_one_message(arguments, files, message):
    for name, text in files.items():
        Path("mine", name).write_text(text)
    run = reproduce(*arguments.split())
    assert run.exit_code == 2 and message in run.stderr and not run.stdout
