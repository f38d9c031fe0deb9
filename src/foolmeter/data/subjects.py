"""Find out whose recording a file is, from its name and the names of its folders."""

import re
from pathlib import Path

_WORD = r"(?:sub(?:j|ject)?|participant)"
# This matches anywhere in a name: sub-01_task-mi, eeg_subject3.
_LABELLED = re.compile(rf"(?<![a-z]){_WORD}(?:[-_]|\s?(?=\d))([a-z0-9]+)", re.IGNORECASE)
# This matches a folder that is named for a subject: subject0001, Participant 7, sub-anna.
_FOLDER = re.compile(
    rf"^(?:{_WORD}[-_ ]?(?=[a-z]?\d)|sub-(?=[a-z0-9]+$))([a-z0-9]+)", re.IGNORECASE
)
# This matches the codes of public data sets: S001R04, A01T, P03_run1.
_CODE = re.compile(r"^([a-z]\d+)(?=r\d|[te]$|[-_])", re.IGNORECASE)
FOLDERS_LOOKED_AT = 4


def subject_of(path: Path) -> str | None:
    """Return the subject that the file's name gives, or else the nearest of its folders.

    A name that says "subject" comes before a bare code, which may be a session's or a run's.
    """
    folders = [folder.name for folder in path.absolute().parents][:FOLDERS_LOOKED_AT]
    searches = [(_LABELLED, path.stem), *((_FOLDER, folder) for folder in folders)]
    searches += [(_CODE, path.stem), (_LABELLED, folders[0])]
    searches += [(_CODE, f"{folder}_") for folder in folders[:2]]
    return next((found[1] for pattern, name in searches if (found := pattern.search(name))), None)
