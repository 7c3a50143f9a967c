import pytest
from labeller_helpers import load_samples, train_tiny_model


@pytest.fixture(scope="session")
def samples(task):
    return load_samples(task)


@pytest.fixture(scope="session")
def reference(samples, tmp_path_factory):
    """The model of an unbroken run: 8 steps, validation, and 4 more steps."""
    return train_tiny_model(tmp_path_factory.mktemp("run"), samples).bundle
