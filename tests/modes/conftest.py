import numpy as np
import pytest
from models import RNG


@pytest.fixture(autouse=True)
def reseeded():
    """So that what a test draws does not depend on which tests ran before it."""
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state
