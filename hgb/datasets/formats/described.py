"""Tables with a description in the users' own language, which ships beside the registry."""

import shutil
from dataclasses import replace
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

from hgb.datasets.content import Content
from hgb.datasets.files import DatasetFiles
from hgb.datasets.registry import DatasetSpec


def read(files: DatasetFiles, spec: DatasetSpec) -> Content:
    """Import the tables as a user would, from one folder that has them and their description."""
    from hgb.datasets.importing.description import read_description  # loading should not pay for pandas
    from hgb.datasets.importing.from_tables import read_tables

    shipped = resources.files("hgb.datasets.registry")
    with TemporaryDirectory() as folder:
        for name in spec.files:
            with files.open(name) as source, Path(folder, name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        path = Path(folder, "graph.yaml")
        path.write_bytes(b"".join(shipped.joinpath(name).read_bytes() for name in spec.described_by))
        content, ids, _ = read_tables(read_description(path))
    return replace(content, ids=ids)
