"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that :func:`replacing` could not write, and return it with links resolved."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot save to {path}: it is a folder or a device, not a file")
    try:
        with _hidden_folder(target) as folder:
            Path(folder, target.name).touch()
    except OSError as error:
        raise type(error)(f"cannot save to {path}: {error.strerror}") from error
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft, which takes the place of ``path`` only once it is written in full.

    An existing file keeps its permissions.
    """
    target = check_writable(path)
    with _hidden_folder(target) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _hidden_folder(target: Path) -> TemporaryDirectory[str]:
    """A private folder beside the target. A killed process leaves it behind, so it is hidden."""
    return TemporaryDirectory(prefix=".rpsa-cvx-", dir=target.parent)
