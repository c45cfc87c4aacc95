"""Layout options, the advice that names them, and what is written."""

import csv
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from rpsa_cvx import LCFS, load_model
from rpsa_cvx.cli.outputs import spreadsheet_text, write_csv

AB = "--view a.csv --view b.csv"
FIT = f"fit {AB} --labels y.csv --method lcfs"


def follow_advice(run, line):
    """Add each message's first advice to the command until it runs. Return how often."""
    for attempt in range(10):
        result = run(line, status=None)
        if result.exit_code == 0:
            return attempt
        advice = re.search(r"--for \S+ --[a-z-]+( (columns|rows|cp1252|,|\d+))?", result.stderr)
        assert advice, result.stderr
        line += f" {advice[0]}"
    raise AssertionError(f"the advice goes round in circles: {line}")


def pandas_defaults(a, b, y):
    pd.DataFrame(a).to_csv("a.csv")
    pd.DataFrame(b).to_csv("b.csv", index=False)
    pd.Series(y).to_csv("y.csv", index=False)


def european_spreadsheet(a, b, y):
    frame = pd.DataFrame(a, columns=["Größe", "Höhe", "Maß"])
    text = "Messwerte\n" + frame.to_csv(index=False, sep=";", decimal=",")
    Path("a.csv").write_text(text, encoding="cp1252")


def one_view_in_columns(a, b, y):
    np.savetxt("b.csv", b.T, delimiter=",")


def wavelengths_as_header(a, b, y):
    pd.DataFrame(a, columns=[400, 550, 700]).to_csv("a.csv", index=False)


def all_in_columns(a, b, y):
    for name, matrix in (("a", a), ("b", b), ("y", np.eye(3)[y])):
        np.savetxt(f"{name}.csv", matrix.T, delimiter=",")


@pytest.mark.parametrize(
    "write",
    [
        pandas_defaults,
        european_spreadsheet,
        one_view_in_columns,
        wavelengths_as_header,
        all_in_columns,
    ],
)
def test_following_the_advice_gives_the_clean_model(run, toy, write):
    a, b, y, *_ = toy
    write(a, b, y)
    assert follow_advice(run, f"{FIT} -o m.npz") > 0
    assert_allclose(load_model("m.npz").fuse([a, b]), LCFS().fit([a, b], y).fuse([a, b]), atol=1e-9)


def test_advice_for_triplets_and_for_one_variable_of_a_file(run, toy):
    a, b, y, t, _ = toy
    savemat("d.mat", {"A": a, "B": b.T, "y": y, "T": t.T + 1, "At": a.T})
    views = "--view d.mat:A --view d.mat:B"
    assert follow_advice(run, f"fit {views} --labels d.mat:y --method lcfs -o m.npz") == 1
    assert follow_advice(run, f"evaluate m.npz {AB} --triplets d.mat:T") == 2
    views = "--view d.mat:At --view d.mat:B"
    run(f"evaluate m.npz {views} --triplets t.csv --for d.mat --items columns")
    assert "check --items" in run(f"evaluate m.npz {views} --triplets t.csv", status=2).stderr


def test_advice_quotes_headings_and_files_for_the_shell(run, toy):
    pd.DataFrame(toy[3], columns=["x", "it's", "z z"]).to_csv("my t.csv", index=False)
    line = f"fit {AB} --triplets 'my t.csv' -o m.npz"
    advice = run(line, status=2).stderr.partition("as in ")[2]
    assert shlex.split(advice) == ["--for", "my t.csv", "--columns", "x,it's,z z"]
    run(f"{line} {advice}")


def test_options_apply_to_all_files_until_one_is_named(run, toy):
    a, b, *_ = toy
    run(f"{FIT} -o m.npz")
    expected = run(f"evaluate m.npz {AB} --labels y.csv --triplets t.csv").stdout
    for name, view in (("a", a), ("b", b)):
        pd.DataFrame(view).to_csv(f"{name}.csv", index=False, sep="|")
    layout = "--header --for=./y.csv --no-header --for a.csv --delimiter bar --for b.csv"
    line = f"evaluate m.npz {layout} {AB} --labels y.csv --triplets t.csv --delimiter=bar"
    assert run(line).stdout == expected
    assert "40 triplets" in expected  # --header has not cost them a line


def test_the_count_of_items_shows_that_text_labels_have_a_header(run, toy):
    lines = ["pet", *np.array(["cat", "dog", "hen"])[toy[2]]]
    Path("y.csv").write_text("\n".join(lines))
    run(f"{FIT} -o m.npz")
    assert_allclose(load_model("m.npz").fuse(toy[:2]), LCFS().fit(toy[:2], toy[2]).fuse(toy[:2]))
    Path("y.csv").write_text("\n".join(lines[:-1]))
    assert "may be a header" in run(f"{FIT} -o m.npz", status=2).stderr


def test_columns_are_matched_by_heading(run, toy):
    frame = pd.DataFrame(toy[0], columns=["red", "green", "blue"])
    frame.to_csv("a.csv", index=False)
    run(f"{FIT} -o m.npz")
    expected = run(f"transform m.npz {AB}").stdout
    frame[["green", "red", "blue"]].to_csv("a.csv", index=False)
    assert run(f"transform m.npz {AB}").stdout == expected
    frame.rename(columns={"red": "pink"}).to_csv("a.csv", index=False)
    assert "view 0 has no column 'red'" in run(f"transform m.npz {AB}", status=2).stderr


RISKY = ["=1+1", "+1", "-2+3", "@SUM(A1)", "007", "1-2", "1e5", "MARCH1", "Sep 2", "TRUE", "'x"]
RISKY += ["1234567890123456789", "1.10", "\t=1", "(5)", "$5", "\N{FULLWIDTH EQUALS SIGN}1"]


def test_only_risky_text_gets_an_apostrophe():
    assert [spreadsheet_text(text) for text in RISKY] == [f"'{text}" for text in RISKY]
    for text in ("cat", "été", "img_007.png", "marble", "0", "42"):
        assert spreadsheet_text(text) == text


def test_names_and_labels_stay_text(run, toy):
    run(f"{FIT} -o m.npz")
    names = ["=1+1", "007", "1-2", "été;=2", *(f"item {n}" for n in range(20))]
    pd.DataFrame(toy[1], index=names).to_csv("b.csv", header=False)
    Path("y.csv").write_text("007\n" * 24)
    line = "retrieve m.npz --queries a.csv --query-view 0 --gallery b.csv --gallery-labels y.csv"
    line += " -k 24 --for b.csv --index-column"
    results = run(f"{line} -o found.csv --json")["results"]
    assert {row["item"] for row in results} == set(names) and results[0]["item_label"] == "007"
    text = Path("found.csv").read_text(encoding="utf-8-sig")
    rows = list(csv.DictReader(text.splitlines()))
    assert {row["item"] for row in rows} == {"'=1+1", "'007", "'1-2", *names[3:]}
    assert {row["item_label"] for row in rows} == {"'007"} and '"été;=2"' in text
    assert '1,"\'=1+1",' in run("transform m.npz --view b.csv --as-view 1 --index-column").stdout


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("missing/m.npz", "there is no folder"),
        ("folder.npz", "is a folder"),
        ("model.pkl", "must end in .npz"),
        ("data.npz", "also an input"),
        ("link.npz", "also an input"),
        ("x" * 300 + ".npz", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_output_is_found_before_the_fit(run, toy, monkeypatch, output, message):
    np.savez("data.npz", a=toy[0])
    os.link("data.npz", "link.npz")
    os.mkdir("folder.npz")
    monkeypatch.setattr(LCFS, "fit", lambda *_, **__: pytest.fail("it fitted"))
    line = f"fit --view data.npz:a --labels y.csv --method lcfs -o {output}"
    assert message in run(line, status=2).stderr


def test_no_command_writes_over_its_model_or_data(run, toy):
    run(f"{FIT} -o m.npz")
    assert "also an input" in run(f"transform m.npz {AB} -o m.npz", status=2).stderr
    line = "retrieve m.npz --queries a.csv --gallery b.csv --query-view 0 -o ./b.csv"
    assert "also an input" in run(line, status=2).stderr


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def rows():
        yield from [[1.0]] * 10_000
        raise OSError("the disk is full")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(OSError, match="full"):
        write_csv(str(tmp_path / "out.csv"), ["z1"], rows())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]
