import numpy as np
import pytest


@pytest.mark.peers
def test_the_bare_tcp_contestant_starts_and_adds():
    from benchmarks.wire import by_tcp
    from benchmarks.wire_servers import tcp_server

    x = np.arange(16, dtype=np.float32)
    with tcp_server() as server, by_tcp(server.port, x, 2 * x) as add:
        np.testing.assert_array_equal(add(), 3 * x)


def test_the_wire_table_has_the_median_of_each_run_s_own_ratio():
    from benchmarks.wire import OURS, SIZES, TCP, TRITON, speed_table

    runs = [
        {name: dict.fromkeys(SIZES, ms) for name, ms in zip((OURS, TRITON, TCP), times, strict=True)}
        for times in [(1, 9, 1), (2, 4, 1), (4, 12, 1)]
    ]
    text = "\n".join(speed_table(runs))
    assert "| tensorpost, ms | 2 |" in text and "| Triton's time over ours | **3.0** (2.0 to 9.0) |" in text
