import threading

from tensorpost_tensors.cached import cached


def test_no_caller_waits_for_another_and_all_get_one_value():
    both_inside = threading.Barrier(2, timeout=10)

    class Slow:
        @cached
        def value(self):
            both_inside.wait()
            return object()

    slow, got = Slow(), []
    other = threading.Thread(target=lambda: got.append(slow.value))
    other.start()
    mine = slow.value
    other.join()
    assert got[0] is mine is slow.value
