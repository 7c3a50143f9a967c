import pytest

from fewbox_common.data.randomness import fork_generators


@pytest.fixture(autouse=True)
def fixed_seed():
    with fork_generators(0):
        yield
