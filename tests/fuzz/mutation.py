"""Small random changes to text and to JSON."""

import re
from copy import deepcopy

MARKS = [
    *"'\"\\/.,:;()[]{}<>@$%*?#&=+-_ \n\t\x000129",
    *("é", "ß", "İ", "²", "٣", "😀", "\ufeff", "\u2028", "..", "//", "**", "@{", "[[", "~"),
]
NUMBERS = [0, 1, -1, 2, 7, 31, 1000, 100_000, 2**31, 2**63, -(2**63), 10**30, 0.5, -1.5, 1e308]
ODD_VALUES = [None, True, False, "", " ", "x", "@", [], {}, [None], [[]], [{}], ["x"], {"x": 1}]
LONG = 40_000
"""Characters. Work that grows with the square of this is too slow, and so is found."""


def mutated_text(random, text, words=()):
    for _ in range(random.choice([1, 1, 2, 4])):
        pieces = re.findall(r"\w+|\W", text) if random.random() < 0.7 else list(text)
        start = random.randint(0, len(pieces))
        end = min(start + random.choice([0, 1, 1, 2, 5]), len(pieces))
        before, part, after = map("".join, (pieces[:start], pieces[start:end], pieces[end:]))
        new = random.choice([random.choice(MARKS), random.choice(words or MARKS)])
        if (roll := random.random()) < 0.02:
            part = part or new or "a"
            return before + part * (LONG // len(part)) + random.choice([after, ""])
        if roll < 0.03:
            depth = min(random.choice([30, 300, 3000]), LONG // (len(text) + 1))
            return before * depth + part + after * depth
        text = before + random.choice([new, new, "", part * 2, str(random.choice(NUMBERS))]) + after
    return text


def mutated_json(random, value, others, words=()):
    """A copy with a few members changed. `others` are values to graft parts from."""
    holder = [deepcopy(value)]
    for _ in range(random.choice([1, 1, 2, 5])):
        parent, key = _place(random, holder)
        old, roll = parent[key], random.random()
        if roll < 0.1 and parent is not holder:
            del parent[key]
        elif roll < 0.2 and isinstance(parent, dict):
            parent[mutated_text(random, key, words)] = parent.pop(key)
        elif roll < 0.4:
            donor, name = _place(random, [random.choice(others)])
            name_here = name if isinstance(parent, dict) and isinstance(name, str) else key
            parent[random.choice([key, name_here])] = deepcopy(donor[name])
        elif roll < 0.7 and isinstance(old, str):
            parent[key] = mutated_text(random, old, words)
            if len(parent[key]) > LONG / 4:
                break
        elif roll > 0.97 and isinstance(old, list) and old:
            parent[key] = _many(old[0])
            break
        elif roll > 0.98:
            for _ in range(random.choice([20, 150, 190, 300])):
                parent[key] = random.choice([[parent[key]], {str(key): parent[key]}])
            break
        else:
            parent[key] = deepcopy(random.choice([*ODD_VALUES, *NUMBERS, *words, [old]]))
    return holder[0]


def _many(value):
    """Copies of it. Those that have names wait for each other in a row."""
    count = LONG * 10 // len(str(value) + " " * 100)
    if not (isinstance(value, dict) and "dependsOn" in value):
        return [value] * count
    return [
        value | {"name": f"n{n}", "dependsOn": [{"activity": f"n{n - 1}"}] * bool(n)}
        for n in range(count)
    ]


def _place(random, holder):
    """A container and a key in it. Few of a file's values are near its top, and most matter."""
    parent, key = holder, 0
    while isinstance(inner := parent[key], dict | list) and inner and random.random() < 0.88:
        keys = list(inner) if isinstance(inner, dict) else range(len(inner))
        sizes = [len(repr(inner[each])) ** 0.5 for each in keys]
        parent, key = inner, random.choices(keys, sizes)[0]
    return parent, key
