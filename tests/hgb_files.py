"""Small datasets in HGB format, for tests."""

import zipfile

USERS, ITEMS, TAGS = 20, 6, 2
TRAIN, TEST = range(12), range(12, USERS)

# Ways to save a text file that must not change what is read from it.
RESAVES = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n \t\n"),
    "trailing tabs": lambda text: text.replace("\n", "\t\t\n"),
    "trimmed lines": lambda text: "".join(f"{line.rstrip()}\n" for line in text.splitlines()),
    "no final newline": lambda text: text.removesuffix("\n"),
    "reversed rows": lambda text: "".join(reversed(text.splitlines(keepends=True))),
    "spreadsheet quotes": lambda text: "".join(
        "\t".join(f'"{cell}"' if "," in cell else cell for cell in line.split("\t")) + "\n"
        for line in text.splitlines()
    ),
}


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def classes_of(user, multi_label=False):
    """One of three classes, or the set bits of the id, which leaves users 0, 8 and 16 with none."""
    return [bit for bit in range(3) if user >> bit & 1] if multi_label else [user % 3]


def label_rows(users, multi_label=False):
    return [(user, "", 0, ",".join(map(str, classes_of(user, multi_label)))) for user in users]


def small_files(multi_label=False):
    """Each file's text: labelled users with sparse features, items with dense ones, and tags with none."""
    first_tag = USERS + ITEMS
    nodes = [
        *((u, f"user {u}", 0, ",".join(str(int(c == u % 6)) for c in range(6))) for u in range(USERS)),
        *((USERS + i, f"item {i}", 1, f"{i + 0.5},-1.25") for i in range(ITEMS)),
        *((first_tag + t, "", 2) for t in range(TAGS)),
    ]
    links = [
        *((u, USERS + u % ITEMS, 0, 1.0) for u in range(USERS)),
        *((USERS + i, first_tag + i % TAGS, 1, 1.0) for i in range(ITEMS)),
    ]
    return {
        "node.dat": tsv(nodes),
        "link.dat": tsv(links),
        "label.dat": tsv(label_rows(TRAIN, multi_label)),
        "label.dat.test": tsv(label_rows(TEST, multi_label)),
    }


def with_line(text, number, replacement):
    """`text` with its line `number` (from 1) replaced."""
    lines = text.splitlines()
    lines[number - 1] = replacement
    return "".join(f"{line}\n" for line in lines)


def write_folder(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files or small_files()).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_zip(path, files=None, prefix=""):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (files or small_files()).items():
            archive.writestr(prefix + name, content)
    return path


# Users 0-5, items 6-11 and tags 12-13. Relations 0 (user-item) and 3 (user-user) are tested.
TEST_LINKS = [(0, 8, 0), (1, 9, 0), (1, 10, 0), (1, 11, 0), (0, 3, 3), (2, 5, 3)]
NEGATIVES = [(0, 9, 0), (1, 6, 0), (1, 6, 0), (1, 6, 0), (0, 2, 3), (2, 4, 3)]


def pair_file(relation, positives=TEST_LINKS, negatives=NEGATIVES):
    pairs = [(*pair, 1) for pair in positives] + [(*pair, 0) for pair in negatives]
    rows = zip(*((head, tail, label) for head, tail, own, label in pairs if own == relation), strict=True)
    return "".join(" ".join(map(str, row)) + " \n" for row in rows)


def link_files(shipped=True):
    links = [
        *((u, 6 + (u + step) % 6, 0) for u in range(6) for step in (0, 1)),
        *((6 + i, 12 + i % 2, 1) for i in range(6)),
        *((u, (u + 1) % 6, 3) for u in range(6)),
    ]
    files = {
        "node.dat": tsv((node, "", node // 6) for node in range(14)),
        "link.dat": tsv((*link, 1.0) for link in links),
        "link.dat.test": tsv((*link, 1.0) for link in TEST_LINKS),
    }
    return files | {f"club_ini_{relation}_label.txt": pair_file(relation) for relation in (0, 3) if shipped}
