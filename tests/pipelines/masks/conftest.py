import pytest

from fire.api import train
from fire.datasets.synthetic.masks import generate_dataset


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scenes")
    generate_dataset(directory, 12, seed=0)
    return directory


@pytest.fixture(scope="session")
def models(scenes):
    return {method: train("masks", scenes, method=method) for method in ("paper", "full")}


@pytest.fixture(params=["paper", "full"])
def model(request, models):
    return models[request.param]
