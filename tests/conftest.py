import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import foolmeter
from foolmeter.cli.main import main
from tests.stand_in import server  # noqa: F401

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FOOLMETER_DATA"):
        pytest.skip("FOOLMETER_DATA is not set")
    return Path(os.environ["FOOLMETER_DATA"])


@pytest.fixture
def cli(capsys):
    """Run the command in this process. Return its exit status, and what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return ended.value.code, " ".join((printed.out + printed.err).split())

    return run


@pytest.fixture(scope="session")
def eeg_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("eeg") / "ern.npz"
    np.savez(path, **foolmeter.simulate_eeg("ern", subjects=5, epochs=150, channels=6))
    return path


@pytest.fixture(scope="session")
def eeg_model(eeg_file):
    path = eeg_file.with_name("eegnet.safetensors")
    foolmeter.train("eegnet", eeg_file, path, epochs=25, quiet=True)
    return path


@pytest.fixture(scope="session")
def shapes_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("shapes") / "shapes.npz"
    np.savez(path, **foolmeter.simulate_images(600, side=24))
    return path


@pytest.fixture(scope="session")
def shapes_model(shapes_file):
    path = shapes_file.with_name("cnn.safetensors")
    foolmeter.train("cnn", shapes_file, path, epochs=20, quiet=True)
    return path
