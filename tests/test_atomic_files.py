"""Saving over a file."""

import stat
import sys

import pytest

from rpsa_cvx._utils.files import replacing


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    path.chmod(mode)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


def test_a_save_that_was_killed_halfway_would_leave_nothing_visible(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert [p for p in tmp_path.iterdir() if not p.name.startswith(".")] == [path]
        assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
