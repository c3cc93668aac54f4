"""What to ask when a row depends on the order of files, and that order is in doubt."""

from collections.abc import Callable, Sequence

from shared.errors import PermanentError
from shared.lake import File

Ask = Callable[[str, str, str], str]
"""Words a question, given a key, the file that wins it, and the one that would."""
Doubt = tuple[Sequence[int], Ask]
"""Another likely order of the files, or an empty one, and what to ask if it matters."""


def order_with_last(files: Sequence[File], last: Sequence[File]) -> list[int]:
    """The indexes of `files`, were `last` loaded last, by age. Empty if that is their order."""
    ages = {file: file.modified.timestamp() for file in last}
    other = sorted(range(len(files)), key=lambda at: (files[at] in ages, ages.get(files[at], 0)))
    return [] if other == sorted(other) else other


def ask_for_file_order(key: str, last_named: str, newest: str, /) -> str:
    return (
        f"Two new files give different rows for the key {key}: {last_named} is later by name, but "
        f"{newest} was modified later. Set file_order to name or modified."
    )


def ask_for_date_order(key: str, one: str, other: str, /) -> str:
    return (
        f"{one} and {other} may both set {f'the key {key}' if key else 'a key'}, and their names "
        "don't show which is later, as their numbers can be read in several ways. Set file_order "
        "to modified if the last to arrive wins, or else to name. For dates such as 01-02-2026, "
        "also set date_order to dmy, mdy or ymd."
    )


def is_surely(answers: set[bool], path: str, other: str) -> bool:
    """For two files that share a key, given an answer by each reading of their names."""
    if len(answers) > 1:
        raise PermanentError(ask_for_date_order("", path, other))
    return any(answers)


def ask_for_changed_files(key: str, later: str, changed: str, /) -> str:
    return (
        f"{changed} has changed, and has the key {key}, which {later} has set since. If it is a "
        "correction, and later files should still win, set changed_files to corrected. If it is a "
        "new delivery, which should win, set it to new."
    )


def ask_if_renamed(path: str, earlier: str, effect: str) -> str:
    return (
        f"{path} has the rows of {earlier}, which was loaded and has gone. Whether it is that file "
        f"or a new one {effect}. Run once with changed_files=new if it is new, or with "
        "changed_files=corrected if it was renamed."
    )
