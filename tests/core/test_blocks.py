from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.core import blocks as module
from evalrun.core.blocks import LONGEST, MOST_ITEMS, ahead, blocks

_SIZES = st.integers(0, 3 * MOST_ITEMS) | st.sampled_from([MOST_ITEMS, 2 * MOST_ITEMS])


@given(_SIZES)
def test_every_item_comes_once_and_in_order(size):
    assert list(ahead(range(size))) == list(range(size))
    assert max(map(len, blocks(range(size)))) <= MOST_ITEMS


@given(_SIZES)
def test_an_error_comes_after_the_items_that_were_before_it(size):
    def items():
        yield from range(size)
        raise ValueError("torn")

    seen = []
    with pytest.raises(ValueError, match="torn"):
        seen.extend(ahead(items()))
    assert seen == list(range(size))


def test_no_more_than_a_block_is_made_before_it_is_wanted():
    numbers = count()
    assert next(ahead(numbers)) == 0
    assert next(numbers) <= MOST_ITEMS


@pytest.mark.parametrize(("seconds", "size"), [(0, MOST_ITEMS), (0.4 * LONGEST, 3), (1, 1)])
def test_items_that_are_slow_to_make_come_in_smaller_blocks(monkeypatch, seconds, size):
    monkeypatch.setattr(module, "monotonic", count(0, seconds).__next__)
    assert [len(block) for block in islice(blocks(count()), 3)] == [size] * 3
