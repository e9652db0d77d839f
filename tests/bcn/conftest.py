import pytest

from bcn.cli.main import main
from tests.bcn import toys


@pytest.fixture(scope="session")
def sticks(tmp_path_factory):
    return toys.stick_figures(tmp_path_factory.mktemp("sticks"))


@pytest.fixture(scope="session")
def tiny_command(sticks):
    return [*toys.TINY, f"--data={sticks.folder}", "--steps=250", "--learning-rate=0.01"]


@pytest.fixture(scope="session")
def tiny_run(tiny_command, tmp_path_factory):
    """A finished run of variant III, in the folder where `bcn tables` would look for it."""
    folder = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["train", *tiny_command]) == 0
    return next((folder / "runs").iterdir())


@pytest.fixture(scope="session")
def tiny_model(tiny_run):
    from bcn.trained import TrainedModel

    return TrainedModel.load(tiny_run)
