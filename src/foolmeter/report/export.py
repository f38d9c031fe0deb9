"""Export the inputs that fooled the model, as MNE epochs or PNG files."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from foolmeter.core.domain import VOLTS_PER_UNIT
from foolmeter.core.errors import InputError, listed
from foolmeter.core.files import atomic, read_arrays, read_outcomes
from foolmeter.core.ownership import check_replaceable
from foolmeter.core.records import Arrays
from foolmeter.evaluation.results import (
    AuditResults,
    RunResult,
)
from foolmeter.report.tables import outcome_rows, write_csv


def chosen_runs(
    results: AuditResults, attack: str | None, eps: str | None, defence: str | None
) -> list[RunResult]:
    """Return the runs that ``--attack``, ``--eps`` and ``--defence`` select.

    By default those are the black-box attacks at the largest eps, on the model without a defence.
    """
    runs = results.runs
    for key, wanted in {"defence": defence, "attack": attack, "eps_text": eps}.items():
        known = list(dict.fromkeys(run[key] for run in runs))
        if wanted is not None and wanted not in known:
            have = listed(filter(None, known)) or "none"
            raise InputError(
                f"This audit has no {key.removesuffix('_text')} {wanted}. It has: {have}."
            )
        if wanted is None and key == "attack":
            runs = [run for run in runs if run.black_box] or runs
        else:
            last = known[-1] if key == "eps_text" else None
            runs = [run for run in runs if run[key] == (wanted or last)]
    return runs


def successes(folder: Path, runs: list[RunResult]) -> Iterator[Arrays]:
    """Yield the fooled rows of each shard. An input comes once, from the strongest run to fool it.

    It raises `InputError` at the end if no input was fooled.
    """
    seen: set[int] = set()
    sizes = list(dict.fromkeys(run.eps_text for run in runs))
    for run in sorted(runs, key=lambda r: (sizes.index(r.eps_text), -(r.flip_rate or 0))):
        for name in run.adversarial:
            outcomes = read_outcomes(folder / name)
            new = (outcomes["status"] == "fooled") & ~np.isin(outcomes["index"], list(seen))
            if new.any():
                seen.update(outcomes["index"][new].tolist())
                yield {column: rows[new] for column, rows in read_arrays(folder / name).items()}
    if not seen:
        raise InputError("No input was fooled, so there is nothing to export.")


def as_epochs(results: AuditResults, shards: Iterator[Arrays]) -> Any:
    """Join shards into MNE epochs, in volts if the data's unit is known.

    An event's sample is the input's row in the data. Its code stands for the true label, or without
    one for the clean prediction. The code is the label itself if all labels are whole numbers.
    """
    import mne
    import pandas

    data, classes, parts = results.data, results.classes, list(shards)
    if data.kind != "epochs":
        raise InputError("This audit is of images. Export them to a folder, as PNG files.")
    order = np.concatenate([part["index"] for part in parts]).argsort()
    columns = set.intersection(*map(set, parts))
    joined = {name: np.concatenate([part[name] for part in parts])[order] for name in columns}
    numeric = all(label.isdecimal() for label in classes.labels)
    codes = np.array(classes.labels, dtype=int) if numeric else np.arange(len(classes.labels))
    labels = joined.get("y", joined["before"])
    events = np.stack([joined["index"], np.zeros_like(labels), codes[labels]], 1)
    names = {_for_fif(classes.names[label]): int(codes[label]) for label in np.unique(labels)}
    kind = "eeg" if data.unit in VOLTS_PER_UNIT else "misc"
    info = mne.create_info(
        list(map(_for_fif, data.ch_names)) or data.shape[0], data.sfreq or 1, kind
    )
    x = joined["X"].astype(np.float64) * VOLTS_PER_UNIT.get(data.unit or "", 1)
    frame = pandas.DataFrame(list(outcome_rows(results, joined)))
    return mne.EpochsArray(x, info, events, event_id=names, metadata=frame, verbose="error")


def _for_fif(name: str) -> str:
    """Escape what FIF cannot hold in a name: colons, semicolons and all but ASCII."""
    return re.sub(r"[^ -~]|[:;]", lambda match: f"\\u{ord(match[0]):04x}", name)


def write_epochs(path: Path, epochs: Any) -> None:
    """Save epochs in double precision, so that converting back to the data's unit loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as drafts:
        epochs.save(Path(drafts) / path.name, fmt="double", verbose="error")
        parts = list(Path(drafts).iterdir())  # MNE splits a file at 2 GB.
        for part in parts:
            check_replaceable(path.parent / part.name)
        for part in parts:
            part.replace(path.parent / part.name)


def write_pictures(folder: Path, results: AuditResults, shards: Iterator[Arrays]) -> None:
    """Write each image as a PNG file named by its row in the data, and add a ``labels.csv``."""
    from PIL import Image

    if results.data.kind != "images":
        raise InputError("This audit is of epochs. Export them to a file that ends in -epo.fif.")
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder for the PNG files.")
    rows = []
    for shard in shards:
        labels = shard.get("y", shard["before"])
        for pixels, label, row in zip(
            shard["X"], labels, outcome_rows(results, shard), strict=True
        ):
            name = f"{row['index']:06d}.png"
            with atomic(folder / name) as file:
                Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).save(
                    file, "PNG"
                )
            rows.append({"filename": name, "label": results.classes.labels[label]} | row)
    write_csv(folder / "labels.csv", sorted(rows, key=lambda row: row["index"]))
