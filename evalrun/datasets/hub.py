"""Files of a data set on the Hugging Face Hub, fetched into the Hub's own cache."""

import glob
import re
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from evalrun.core.errors import Place, UsageError, missing_extra
from evalrun.core.text import shorten

_ADDRESS = re.compile(
    r"hf://datasets/([^/@]+/[^/@]+)@(refs/convert/\w+|refs/pr/\d+|[^/]+)/(?!/)(.+)"
)


def fetch(address: str, place: Place | None, *, offline: bool = False) -> list[Path]:
    """The files that an address names, sorted. Its path may be a glob."""
    found = _ADDRESS.fullmatch(address)
    if not found or ".." in re.split(r"[/\\]", unquote(address)):
        hint = "write hf://datasets/OWNER/NAME@REVISION/PATH; a commit keeps the cases the same"
        raise UsageError("this is not the address of a data set's file", place, hint)
    name, revision, path = found[1], unquote(found[2]), found[3]
    if offline and glob.has_magic(path):  # The cache may hold only some of its files.
        hint = "name each file, or run without --offline"
        raise UsageError(f"--offline cannot list the files of {address}", place, hint)
    try:
        import huggingface_hub as hub
    except ImportError:
        raise missing_extra("reading hf:// files", "hub", place) from None
    try:
        paths = [path]
        if glob.has_magic(path):
            listed = hub.list_repo_files(name, repo_type="dataset", revision=revision)
            paths = sorted(each for each in listed if fnmatchcase(each, path))
        files = [
            Path(
                hub.hf_hub_download(
                    name, each, repo_type="dataset", revision=revision, local_files_only=offline
                )
            )
            for each in paths
        ]
    except Exception as error:  # Its own errors, its HTTP client's and the disk's share no base.
        if offline:
            hint = "run once without --offline"
            raise UsageError(f"--offline, and {address} is not cached", place, hint) from None
        cause = shorten(" ".join(str(error).split()), 300)
        hint = "check the name, revision and path; a private or gated set needs HF_TOKEN"
        raise UsageError(f"cannot fetch {address}: {cause}", place, hint) from None
    if not files:
        raise UsageError(f"no file matches '{address}'", place)
    return files
