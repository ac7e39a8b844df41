from evalrun.config.ids import Ids
from evalrun.core.errors import Place


def test_every_repeated_id_is_found_among_thousands():
    ids = Ids()
    places = {"x" * (n % 7) + str(n): Place(f"{n % 3}.csv", n) for n in range(5000)}
    places[""] = Place("empty.csv")
    assert [ids.claim(*each) for each in places.items()] == [None] * len(places)
    assert {name: ids.claim(name, Place("other.csv", 1)) for name in places} == places
    assert [ids.numbered(stem, Place("")) for stem in ("0", "0", "new")] == ["0-2", "0-3", "new"]
