import pytest

from tensorpost_kernels.backends.cuda import on_card
from tensorpost_kernels.backends.cuda.card import CardError
from tensorpost_kernels.backends.cuda.driver import open_card
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_kernels.backends.cuda.trust import on_trial


@pytest.fixture(scope="module", params=["simulator", "gpu"])
def card(request):
    try:
        return Simulator() if request.param == "simulator" else open_card()
    except CardError as error:
        pytest.skip(f"there is no card to run on: {error}")


@pytest.fixture
def cuda(card):
    """The back end on the simulator, and on a real card if there is one. No self-test comes between."""
    with on_card(card) as backend, on_trial():
        yield backend


@pytest.fixture
def simulated():
    with on_card(Simulator()) as backend, on_trial():
        yield backend
