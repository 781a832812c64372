from itertools import count

import pytest

from osabench.utils.prefetch import prefetch_items


@pytest.mark.parametrize("items", [[], [None], list(range(9))])
def test_items_keep_their_order(items):
    assert list(prefetch_items(iter(items), 3)) == items


def test_lookahead_is_bounded():
    numbers = count()
    prefetched = prefetch_items(numbers, 3)
    assert next(prefetched) == 0
    prefetched.close()
    assert next(numbers) <= 4


def test_error_is_raised_at_its_item():
    prefetched = prefetch_items(map(int, ["1", "x"]), 3)
    assert next(prefetched) == 1
    with pytest.raises(ValueError, match="x"):
        next(prefetched)
