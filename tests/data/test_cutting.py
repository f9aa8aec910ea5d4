"""The cutting of work into batches, which the library, the worker and the API share."""

import pytest

from quorumcast.basics.batches import cut_by_size, isolating_failures


def test_a_run_ends_when_its_budget_or_its_count_is_used_up():
    sizes = [1, 9, 20, 1, 1, 1, 1]
    assert [sizes[run] for run in cut_by_size(sizes, 10, 3)] == [[1, 9], [20], [1, 1, 1], [1]]
    assert list(cut_by_size([], 10)) == []


def test_only_the_items_that_fail_are_left_without_a_result():
    def invert(batch):
        return [1 / each for each in batch]

    *before, (culprit, error), after = isolating_failures([1, 2, 0, 4], invert, ArithmeticError)
    assert (before, culprit, after) == ([([1, 2], [1, 0.5])], [0], ([4], [0.25]))
    assert isinstance(error, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        list(isolating_failures([1, 0], invert, ArithmeticError, fatal=(ZeroDivisionError,)))
