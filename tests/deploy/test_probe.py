from tensorpost_service.probe import is_alive
from tests.s3 import free_port


def test_the_health_check_tells_a_server_from_none(server_url, monkeypatch):
    monkeypatch.setenv("TENSORPOST_PORT", server_url.rpartition(":")[2])
    assert is_alive()
    monkeypatch.setenv("TENSORPOST_PORT", str(free_port()))
    assert not is_alive()
