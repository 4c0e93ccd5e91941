"""The registered datasets. The JSON files here hold everything that is particular to one of them."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal, TypeAlias

Origin: TypeAlias = Literal["official", "rebuilt", "unverified", "synthetic", "user"]


@dataclass(frozen=True)
class DatasetSpec:
    name: str
    task: str
    origin: Origin
    description: str
    terms: str
    node_types: Mapping[str, int] = field(default_factory=dict)  # name: count, in id order
    relations: Mapping[str, int] = field(default_factory=dict)  # head-name-tail: count, in id order
    totals: Mapping[str, int] = field(default_factory=dict)  # a recommendation set's, in place of those two
    classes: Sequence[str] = ()  # in JSON, their number if they have no names
    format: str = "hgb"  # or a reader of hgb.datasets.formats
    splits: int = 1  # fixed splits, or folds
    like: str | None = None  # the set whose entry this one changes, and whose files it shares
    files_name: str | None = None  # of its files in a mirror and among the downloads, if not its own
    described_by: Sequence[str] = ()  # files in this folder that together are its description of tables
    labels_per_class: int | None = None  # which of HeCo's splits it has
    scored_relations: Sequence[int] = ()  # which of GATNE's relations are targets, if not all
    test_links: int | None = None
    reserved: bool = True  # whether a path of this name must hold this content
    notes: Sequence[str] = ()  # for its card: what the audit cannot find out
    cite: str | None = None
    fingerprint: str | None = None  # None where only the files' hashes are known
    generator: str | None = None  # module:function within hgb.datasets, in place of files
    archives: Sequence[str] = ()
    archive_sha256: str | None = None  # of what those addresses serve, where the files' own are not known
    file_bases: Sequence[str] = ()  # addresses of folders that serve each file
    bases_by_suffix: Mapping[str, str] = field(default_factory=dict)  # flat folders that serve some instead
    manual: str | None = None  # a page from which a person can download it
    files: Mapping[str, str | None] = field(default_factory=dict)  # name: SHA-256, or None if not known
    test_labels: str | None = None  # see releases.test_labels_digest
    defective_test_labels: Mapping[str, str] = field(default_factory=dict)  # digest: which release it is

    def held(self, present: Container[str]) -> list[str]:
        """The names of its files. One that is shipped zipped may have been unpacked."""
        return [plain if (plain := name.removesuffix(".zip")) in present else name for name in self.files]

    @property
    def known_by_counts_only(self) -> bool:
        """Whether it has no fingerprint and a hash may be missing, as for a file unpacked from its zip."""
        unsure = (sha256 is None or name.endswith(".zip") for name, sha256 in self.files.items())
        return self.fingerprint is None and any(unsure)


@cache
def registry() -> Mapping[str, DatasetSpec]:
    entries: dict[str, dict[str, Any]] = {}
    for group in (
        "heterogeneous",
        "rdf",
        "heco",
        "gatne",
        "recommendation",
        "forecasts",
        "citations",
        "web_pages",
        "graphs",
    ):
        for name, entry in json.loads(files(__name__).joinpath(f"{group}.json").read_bytes()).items():
            if isinstance(entry.get("classes"), int):
                entry["classes"] = [f"class{index}" for index in range(entry["classes"])]
            entries[name] = entries.get(entry.get("like"), {}) | entry
    return {name: DatasetSpec(name=name, **entry) for name, entry in entries.items()}
