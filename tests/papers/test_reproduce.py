"""The options of ``reproduce``, and the commands that the manual gives for it."""

import re
import shlex
from pathlib import Path

import pytest

import foolmeter
from foolmeter import InputError, reproduce

MANUAL = Path(__file__).parents[2] / "docs/papers"


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("eeg", {"size": "small"}, "needs --data.*TrainLabels.csv"),
        ("wgap", {"size": "full"}, "train/ and eval/"),
        ("wgap", {"data": foolmeter.simulate_eeg(subjects=1, epochs=8)}, "holds EEG"),
        ("eeg", {"data": foolmeter.simulate_images(8)}, "is not EEG"),
        ("gap", {}, "Unknown paper"),
        ("eeg", {"size": "huge"}, "smoke, small, full"),
        ("wgap", {"split": "time"}, "for EEG"),
        ("wgap", {"repeats": 2}, "for EEG"),
        ("eeg", {"model": "model.py:network"}, "only for 'reproduce wgap'"),
        ("wgap", {"data": foolmeter.simulate_images(16, 16)}, "16 pixels a side"),
    ],
)
def test_unusable_requests_are_refused(paper, options, message):
    with pytest.raises(InputError, match=message):
        reproduce(paper, quiet=True, **options)


def test_the_manuals_commands_ask_for_what_they_say(cli, monkeypatch, tmp_path):
    """The smoke size of each is run whole in the other tests of this folder."""

    def stop(options, root):
        asked = options.paper, options.size, len(options.data), len(options.model)
        raise InputError(" ".join(map(str, asked)))

    monkeypatch.setattr("foolmeter.papers.reproduce.run_reproduction", stop)
    monkeypatch.chdir(tmp_path)
    text = "".join((MANUAL / f"{page}.md").read_text() for page in ("running", "eeg", "wgap"))
    lines = re.findall(r"^foolmeter (reproduce .*)", text.replace("\\\n", " "), re.M)
    assert [cli(*shlex.split(line))[1].removeprefix("Error: ") for line in lines] == [
        "eeg None 0 0",
        "eeg small 1 0",
        "wgap small 1 2",
        "wgap small 1 0",
        "eeg small 4 0",
        "wgap small 1 3",
    ]
