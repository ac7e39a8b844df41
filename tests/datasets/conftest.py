import pytest

from evalrun.core.errors import UsageError
from evalrun.datasets import read_rows


class Reader:
    """Reads a file of the scratch folder, as a suite that uses `q` and `want` does."""

    def __init__(self, folder):
        self.folder = folder

    def placed(self, name, content=None, wanted=("q", "want"), **options):
        path = self.folder / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(path, wanted=frozenset(wanted), **options))

    def rows(self, *arguments, **options):
        return [row for row, _ in self.placed(*arguments, **options)]

    def lines(self, *arguments, **options):
        return [place.line for _, place in self.placed(*arguments, **options)]

    def refusal(self, *arguments, **options):
        with pytest.raises(UsageError) as raised:
            self.placed(*arguments, **options)
        return str(raised.value)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("cases"))
