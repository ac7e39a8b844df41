import pytest

from evalrun.core.errors import Place, UsageError
from evalrun.datasets import expand


@pytest.fixture
def find(project):
    names = ["b.csv", "a.csv", "a[1].csv", "~$a.csv", "._a.csv", "sub/c.csv", ".git/d.csv"]
    for name in names:
        project.write(f"my [cases]/{name}", "")
    folder = project.folder / "my [cases]"
    place = Place("evalfile.yaml", 3)
    return lambda pattern: [
        path.relative_to(folder).as_posix() for path in expand(pattern, folder, place)
    ]


def test_a_glob_is_sorted_and_passes_over_lock_files_and_hidden_folders(find):
    assert find("**/*.csv") == ["a.csv", "a[1].csv", "b.csv", "sub/c.csv"]


def test_a_real_name_is_not_a_pattern(find):
    assert find("a[1].csv") == ["a[1].csv"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*.jsonl", "no file matches '*.jsonl'"),
        ("bb.csv", "did you mean 'b.csv'?"),
        ("sub", "'sub' is a folder"),
        ("x" * 5000, "xxx"),
        ("a\0b", "a\\x00b"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_a_pattern_that_names_nothing_is_refused_where_it_stands(find, pattern, message):
    with pytest.raises(UsageError, match=r"^evalfile\.yaml:3: error") as raised:
        find(pattern)
    assert message in str(raised.value)


def test_an_unknown_format_lists_the_known_ones(read):
    assert ".xlsx or .parquet" in read.refusal("old.xls", "")


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "xlsx", "parquet"])
def test_a_file_that_cannot_be_opened_is_refused(read, suffix):
    assert "cannot read it" in read.refusal(f"gone.{suffix}")
