import pytest

from evalrun.config.ids import Ids
from evalrun.core.errors import Place


def test_every_repeated_id_is_found_among_thousands():
    ids = Ids()
    places = {"x" * (n % 7) + str(n): Place(f"{n % 3}.csv", n) for n in range(5000)}
    places[""] = Place("empty.csv")
    assert [ids.claim(*each) for each in places.items()] == [None] * len(places)
    assert {name: ids.claim(name, Place("other.csv", 1)) for name in places} == places
    assert [ids.numbered(stem, Place("")) for stem in ("0", "0", "new")] == ["0-2", "0-3", "new"]


def test_ids_that_look_alike_stay_apart_beyond_those_held_in_memory():
    ids = Ids()
    alike = ["1", "01", "1.0", "a", "A", "a\0", "a\0b", "?", "\xe9", "e\u0301", "\ufffd"]
    alike += ["\ud800", "\udc00", "\U00010000", "\ud800\udc00"]
    names = [*alike, *(f"\u4e2d{n}" for n in range(9000))]
    assert not any(ids.claim(name, Place("a.csv", line)) for line, name in enumerate(names))
    again = [ids.claim(name, Place("b.csv", 1)) for name in names]
    assert again == [Place("a.csv", line) for line in range(len(names))]


@pytest.mark.parametrize("stems", [1, 7, 3000])
def test_repeated_inputs_are_numbered_in_order_past_the_ids_that_are_taken(stems):
    ids, place = Ids(), Place("a.csv", 1)
    ids.claim("0-2", place)
    found = [ids.numbered(str(n % stems), place) for n in range(9000)]
    for stem in range(stems):
        own = found[stem::stems]
        first = 3 if stem == 0 else 2
        assert own == [str(stem), *(f"{stem}-{first + n}" for n in range(len(own) - 1))]
