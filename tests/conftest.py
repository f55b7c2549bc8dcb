import hypothesis
import pytest

from monolith_ops.startup import load_tensorflow, reserve_threads
from tests.checkout import ROOT

pytest_plugins = ["tests.servers"]

reserve_threads(8)  # Several workers may be threads of one test.
load_tensorflow()
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_weights():
    """Keras would give a test's towers other first weights in each run."""
    import keras

    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """Public data sets, which their licences keep out of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the data sets are not in ../shared/data")
    return folder
