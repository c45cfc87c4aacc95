"""Find a published data set's files on this machine, or download them, and verify them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pooch

HOST = "https://raw.githubusercontent.com"
RETRIES = 3  # after pauses of 1, 2 and 3 seconds


@dataclass(frozen=True)
class Source:
    """A folder of a GitHub repository at one commit, and the local folder that mirrors it."""

    folder: str
    repository: str
    commit: str
    path: str

    def fetch(self, name: str, sha256: str) -> bytes:
        """Return the verified contents of one file."""
        return self.fetch_all([name], sha256)[0]

    def fetch_all(self, names: Sequence[str], sha256: str) -> list[bytes]:
        """Return the contents of files that have this checksum when put end to end.

        A folder named by ``RPSA_CVX_DATA`` is only read. Without one, files go to the user's cache.
        """
        given = os.environ.get("RPSA_CVX_DATA")
        folder = Path(given or pooch.os_cache("rpsa_cvx")).expanduser() / self.folder
        paths = [folder / name for name in names]
        for name, path in zip(names, paths, strict=True):
            if path.is_file():
                continue
            if given:
                raise FileNotFoundError(
                    f"RPSA_CVX_DATA is set, but {path} is missing: save {self._url(name)} there, "
                    "or unset RPSA_CVX_DATA to download it"
                )
            self._download(name, folder)
        contents = [path.read_bytes() for path in paths]
        found = hashlib.sha256(b"".join(contents)).hexdigest()
        if found == sha256:
            return contents
        if not given:
            for path in paths:
                path.unlink()
        what = paths[0] if len(paths) == 1 else f"a file in {paths[0].parent}"
        advice = "replace it" if given else "the copy was deleted, so try again to get it"
        raise ValueError(
            f"{what} is not as published: the SHA-256 is {found}, not {sha256}; {advice} from "
            f"{self._url(names[0] if len(names) == 1 else paths[0].parent.name)}"
        )

    def _url(self, name: str) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{quote(self.path + name)}"

    def _download(self, name: str, folder: Path) -> None:
        url = self._url(name)
        unchecked = {name: None}  # the caller checks the checksum, which may span several files
        try:
            pooch.Pooch(folder, "", unchecked, {name: url}, retry_if_failed=RETRIES).fetch(name)
        except OSError as error:
            raise OSError(
                f"could not download {url} ({type(error).__name__}); get it by other means and "
                f"save it as {folder / name}, or as {self.folder}/{name} in a folder named by "
                "RPSA_CVX_DATA"
            ) from error
