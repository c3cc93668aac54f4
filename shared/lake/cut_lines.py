"""What the last lines of a text file show, where it has no line break at its end."""

import re

_FEWEST_ROWS, _MOST_ROWS = 3, 200
_ROWS_OF_A_PROGRAM = 10
_DIGIT = re.compile(rb"\d")
_UNPADDED = re.compile(rb"\D*|[^.]*\.\d*[1-9]\D*|[^,]*,\d*[1-9]\D*")  # No amount like 80.50.


def ends_whole(end: bytes) -> bool | None:
    """As CSV. None if its bytes don't tell."""
    return end.endswith(b'"') or _is_last_cell_whole(_last_column(end.splitlines()))


def is_plainly_cut(end: bytes) -> bool:
    """A whole file may end in 0 or nothing, or in 12 under 10.5 and 3.5, or be typed by hand."""
    *above, last = _last_column(end.splitlines()) or [b""]
    if last in (b"", b"0") or len(above) < _ROWS_OF_A_PROGRAM:
        return False
    return ends_whole(end) is False and not all(map(_UNPADDED.fullmatch, above))


def is_prose(end: bytes) -> bool:
    """A note such as readme.txt or done.txt, as against a table."""
    *above, last = end.splitlines()[-_FEWEST_ROWS - 1 :] or [b""]
    is_table = len(above) > 1 and any(all(sign in line for line in above) for sign in b"\t;|,")
    return not above or not (is_table or _DIGIT.search(last))


def _last_column(lines: list[bytes]) -> list[bytes]:
    recent = lines[-_FEWEST_ROWS - 1 :]
    delimiter = next((d for d in (b"\t", b";", b"|") if all(d in line for line in recent)), b",")
    width = min((line.count(delimiter) for line in recent), default=0)
    # A title has fewer cells. The first row is the header, or only part of a line.
    rows = [line for line in lines if line.count(delimiter) >= width][1:]
    return [row.rpartition(delimiter)[2].strip(b'" ') for row in rows[-_MOST_ROWS:]]


def _is_last_cell_whole(cells: list[bytes]) -> bool | None:
    """Under 80.50, 3.25 and 100.00, 1250.00 is and 12 is not. An integer can't tell."""
    if len(cells) <= _FEWEST_ROWS:
        return None
    *above, last = cells
    if last and not _DIGIT.search(last) and above.count(last) >= _FEWEST_ROWS:
        return _ends_as_before(last, above)
    shapes = [_shape(cell) for cell in above if _DIGIT.search(cell)]  # Not NULL, or an empty cell.
    if len(shapes) < _FEWEST_ROWS or (not last and last in above):
        return None
    ending = _shared_ending(shapes)
    is_regular = re.search(rb"[.,:/-]9", ending) or (set(shapes) == {ending} and ending != b"9")
    if last and not is_regular:
        return None
    shape, outlines = _shape(last), set(map(_outline, shapes))
    if _outline(shape) in outlines:
        if shape.endswith(ending):
            return _ends_as_before(last, above)
        is_short_of_digits = len(_last_digits(shape)) < len(_last_digits(ending))
        return False if shape.endswith(b"9") and is_short_of_digits else None
    return False if any(each.startswith(_outline(shape)) for each in outlines) else None


def _ends_as_before(last: bytes, above: list[bytes]) -> bool | None:
    """Whether its closing text, such as ` PM`, closes a cell above and goes on in none."""
    *words, word = (_DIGIT.split(cell)[-1] for cell in (*above, last))
    return not word or {each for each in words if each.startswith(word)} == {word} or None


def _shape(cell: bytes) -> bytes:
    """($1250.00) is 9.99, and 3/14/2025 9:30 PM is 9/99/9999 9:99 a."""
    unsigned = re.sub(rb"^[-+$ \x80-\xff]+", b"", re.sub(rb"^\((.*)\)$", rb"\1", cell))
    digits = _DIGIT.sub(b"9", re.sub(rb"^\d+", b"9", unsigned))
    return re.sub(rb"[^\d.,:/ -]+", b"a", digits.replace(b"+", b"-"))


def _shared_ending(shapes: list[bytes]) -> bytes:
    ending = min(shapes, key=len)
    while not all(shape.endswith(ending) for shape in shapes):
        ending = ending[1:]
    return ending


def _outline(shape: bytes) -> bytes:
    return re.sub(rb"9+", b"9", shape)


def _last_digits(shape: bytes) -> bytes:
    return shape[len(shape.rstrip(b"9")) :]
