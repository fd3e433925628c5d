import subprocess
import sys

import httpx
import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, run
from tensorpost_kernels.backends.cuda import on_card
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_kernels.dispatch.calls import infer
from tensorpost_kernels.verification import selftest

MATRICES = {"x": np.ones((64, 64), np.float32), "y": np.ones((64, 64), np.float32)}


class Counting(Simulator):
    products = 0

    def product(self, product):
        self.products += 1
        return super().product(product)


class Rounding(Counting):
    """Its products keep 10 bits, as with TF32."""

    def _multiply(self, product, addresses):
        super()._multiply(product, addresses)
        if product.dtype == "float32":
            self.array(addresses[2], [product.batch * product.rows * product.columns], "uint32")[:] &= 0xFFFFE000


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORPOST_CACHE", str(tmp_path))


def test_the_first_use_on_a_card_runs_a_self_test_whose_outcome_is_remembered():
    first, same, other = Counting(), Counting(), Counting()
    other.identity += ", with a new driver"
    for card in (first, same, other):
        with on_card(card):
            assert (run("matmul", MATRICES, backend="cuda")["out"] == 64).all()
    assert first.products == other.products > 10 and same.products == 1


def test_a_family_that_fails_is_declined_with_the_reason_and_the_others_go_on():
    for card in (Rounding(), Rounding()):
        with on_card(card) as cuda:
            with pytest.raises(
                InvalidRequest, match=r"products kernels failed their self-test on this card, at matmul"
            ):
                run("matmul", MATRICES, backend="cuda")
            assert run("softmax", {"x": [0.0, 0.0]}, backend="cuda")["out"].tolist() == [0.5, 0.5]
            cuda.backend.priority = 20
            assert "failed their self-test" in infer("matmul", MATRICES)["rejected"]["cuda"]
    assert card.products == 0


def test_the_full_self_test_fails_a_family_that_is_declined(monkeypatch):
    with on_card(Rounding()) as cuda:
        cuda.backend.kernels = {op: kernel for op, kernel in cuda.backend.kernels.items() if op.name == "matmul"}
        with pytest.raises(InvalidRequest):
            run("matmul", MATRICES, backend="cuda")
        assert "failed" in {outcome.status for outcome in selftest("cuda", 2)}


def test_a_self_test_that_lacks_memory_is_not_remembered():
    with on_card(Simulator()) as cuda:
        cuda.configure(max_bytes=16)
        with pytest.raises(InvalidRequest, match="self-test could not run: memory ran out"):
            run("matmul", MATRICES, backend="cuda")
        cuda.configure()
        run("matmul", MATRICES, backend="cuda")


def test_without_a_card_it_is_listed_with_the_reason_and_naming_it_is_refused(start_server):
    server = start_server(env={"CUDA_VISIBLE_DEVICES": "-1"})
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        [listed] = (each for each in http.get("/v1/runtime").json()["backends"] if each["name"] == "cuda")
        reply = http.post("/v1/ops/neg", json={"inputs": {"x": [1.0]}, "backend": "cuda"})
    assert (listed["available"], listed["runtime"]) == (False, "CUDA")
    assert reply.status_code == 422 and listed["reason"] in reply.json()["detail"]


def test_importing_and_running_on_auto_leave_the_driver_alone():
    script = "import sys, tensorpost_kernels as t; t.run('neg', {'x': [1.0] * 99999}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "tensorpost_kernels.backends.cuda" in modules
    assert not [name for name in modules if name.endswith(("cuda.driver", "cuda.simulator", "pathfinder"))]
