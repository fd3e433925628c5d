import numpy as np

from tensorpost_service.scheduler.states import is_compact
from tensorpost_tensors import buffers


def test_a_result_of_any_size_is_kept_without_a_copy():
    sizes = [*range(0, 2**21, 4099), *(2**bits + 1 for bits in range(24))]
    assert [size for size in sizes if not is_compact(buffers.empty((size,), np.dtype(np.uint8)))] == []


def test_a_part_of_a_result_is_not_kept_as_it_is():
    assert not is_compact(buffers.empty((2, 2**16), np.dtype(np.uint8))[0])
