import pytest

from tensorpost_service.settings import Settings
from tests.service import ADD, connect, output, wait_for


@pytest.mark.parametrize(
    ("given", "seconds"), [({}, 75), ({"client_timeout": 300}, 300), ({"client_timeout": 300, "idle_timeout": 5}, 5)]
)
def test_a_long_client_timeout_also_keeps_idle_connections(given, seconds):
    assert Settings(**given).idle_timeout == seconds


def test_models_come_from_a_variable_with_or_without_names(tmp_path, monkeypatch):
    (file := tmp_path / "embed.onnx").touch()
    monkeypatch.setenv("TENSORPOST_MODEL", f"{file}, other={file},")
    assert Settings().model_files == {"embed": file, "other": file}


def test_without_a_gpu_the_processor_serves_and_the_log_says_so(start_server):
    server = start_server("--device", "cuda", "--max-device-memory", "1GiB", env={"CUDA_VISIBLE_DEVICES": ""})
    with connect(server.url) as http:
        assert output(http.post("/v1/ops/add", json=ADD)).tolist() == [4, 6]
        assert "tensorpost_device_memory_bytes 0.0" in http.get("/metrics").text
    wait_for(lambda: any(entry["level"] == "warning" and "--device" in entry["message"] for entry in server.log()))
