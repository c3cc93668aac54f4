"""Rows of a chunk as the starts and ends of ranges, which a checkpoint holds in little room."""


def ranges_of(numbers: list[int]) -> list[int]:
    edges: list[int] = []
    for number in sorted(set(numbers)):
        if edges and edges[-1] == number:
            edges[-1] += 1
        else:
            edges += [number, number + 1]
    return edges


def rows_in(edges: list[int]) -> list[int]:
    return [at for ends in zip(edges[::2], edges[1::2], strict=True) for at in range(*ends)]
