"""Find the data files that a folder or a pattern stands for."""

import glob
from pathlib import Path

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.data.bids import is_bids_recording
from foolmeter.data.eeg_files import ARRAYS, RECORDINGS, TABLES, ending_of
from foolmeter.data.folders import LABEL_TABLE, PICTURES, files_under, is_skipped
from foolmeter.data.headset import find_recording
from foolmeter.options.data import Preparation

# These tables describe other files. EmotivPRO writes the second beside each recording.
SIDE_TABLES = (LABEL_TABLE, "intervalmarker.csv")


def data_files(spec: str, how: Preparation) -> list[Path]:
    """Return the files of EEG or arrays for a path or a pattern. A folder of images gives none."""
    path = Path(spec).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _preferred(path, files_under(path), how)
    if not (matches := _matches(path)):
        raise InputError(f"The data {path} does not exist. Check the path or the pattern.")
    under = [file for one in matches if one.is_dir() for file in files_under(one)]
    return [one for one in matches if one.is_file()] + _preferred(path, under, how)


def _matches(pattern: Path) -> list[Path]:
    """Return a pattern's matches in sorted order, less those that a walk of a folder would skip."""
    spelt_out = {part for part in pattern.parts if glob.escape(part) == part}
    fixed = next((n for n, part in enumerate(pattern.parts) if part not in spelt_out), 0)
    matches = map(Path, sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    return [
        match
        for match in matches
        if not any(
            is_skipped(one)
            for one in (match, *match.parents)
            if len(one.parts) > fixed and one.name not in spelt_out
        )
    ]


def _preferred(folder: Path, files: list[Path], how: Preparation) -> list[Path]:
    """Choose among a folder's files: recordings, or else pictures, or else tables and arrays."""
    if found := [path for path in files if ending_of(path) in RECORDINGS]:
        if tables := [path.name for path in files if ending_of(path) == ".csv"]:
            progress.say(f"Reading the recordings in {folder}, and not {listed(tables, 3)}.")
        meg = [path for path in found if path.parent.name == "meg" and is_bids_recording(path)]
        return [path for path in found if path not in meg] or found
    if any(ending_of(path) in PICTURES for path in files):
        return []
    files = [path for path in files if not path.name.lower().endswith(SIDE_TABLES)]
    found = [path for path in files if ending_of(path) in ARRAYS or _is_recording(path, how)]
    others = [path for path in files if ending_of(path) == ".csv" and path not in found]
    if found and others:
        names = listed((path.name for path in others), 6)
        progress.warn(f"Leaving out tables that lack the header of a recording: {names}.")
    return found or others


def _is_recording(path: Path, how: Preparation) -> bool:
    """Whether this is a headset's table. A text file that is not UTF-8 is taken for notes."""
    try:
        table = find_recording(path, how) if ending_of(path) in TABLES else None
    except InputError:
        return ending_of(path) == ".csv"
    return table is not None and any(map(table.holds_numbers, range(len(table.header))))
