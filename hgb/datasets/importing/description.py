"""The description of a set of tables: its settings, and the checks that need no table."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Relation
from hgb.core.names import canonical, require_name
from hgb.core.sections import Names, Section
from hgb.core.written_settings import read_settings
from hgb.datasets.importing.derived_keys import Derive
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.several import Several
from hgb.tables.format import Format


def check_names(kind: str, names: Iterable[str]) -> None:
    """Meta-paths and --features list names between - and commas, and ignore case."""
    seen = {"all", "none"} if kind == "node type" else set()
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"\w+", name)):
            raise HGBError(f"{name!r} cannot name a {kind}. Use letters, digits and _.")
        if canonical(name) in seen:
            raise HGBError(f"The {kind} name {name!r} is taken. Choose another; names ignore case.")
        seen.add(canonical(name))


def find_relations(names: Iterable[str], relations: Iterable[Relation]) -> tuple[Relation, ...]:
    """By `head-name-tail`, or by the name alone where that is enough. They keep the graph's order."""
    relations, found = list(relations), set()
    spellings = {str(relation): [relation] for relation in relations}
    for relation in relations:
        spellings.setdefault(relation.name, []).append(relation)
    for name in names:
        if len(meant := spellings[require_name("relation", name, spellings)]) > 1:
            raise HGBError(f"The relation {name!r} is ambiguous. Write {' or '.join(map(str, meant))}.")
        found.add(meant[0])
    return tuple(relation for relation in relations if relation in found)


def _table(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | os.PathLike):
        path = (info.context or {}).get("folder", Path()) / os.path.expanduser(value)  # noqa: PTH111
        return path / sheet if (sheet := info.data.get("sheet")) else path
    if not hasattr(value, "iloc"):
        raise ValueError("give the path of a table's file, or a pandas DataFrame")
    return value


def _tables(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, list | tuple | Mapping):
        return _table(value, info)
    by_part = value if isinstance(value, Mapping) else {"": value}
    if isinstance(value, Mapping) and (other := value.keys() - {"train", "valid", "test"}):
        raise ValueError(
            f"list several files, or put them under train, valid and test, but not {other.pop()!r}"
        )
    listed = {part: each if isinstance(each, list | tuple) else [each] for part, each in by_part.items()}
    sources = tuple(_table(each, info) for files in listed.values() for each in files)
    if not sources:
        raise ValueError("it lists no file")
    return Several(sources, tuple(part for part, files in listed.items() for _ in files if part))


def _mark(text: str) -> str:
    if not text:
        raise ValueError('it is empty. In YAML, put the character between quotes, as in "|"')
    return text


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a zone. Name one such as UTC or Europe/Berlin") from None
    return name


LONGEST_SPAN = 1e19
Zone = Annotated[str, AfterValidator(_zone)]
Source = Annotated[Any, AfterValidator(_tables)]  # a Path, a DataFrame or Several
Mark = Annotated[str, AfterValidator(_mark)]
Text = Annotated[str, BeforeValidator(str)]
RefuseOrDrop = Literal["refuse", "drop"]


class Time(Section):
    """When a table's rows came to be. With neither `column` nor `of`, it is `time: none`."""

    column: str | None = None
    time_of_day: str | None = None
    of: str | None = None  # a node's link, or an edge's head or tail, whose time the row takes
    shift: float | None = Field(None, gt=-LONGEST_SPAN, lt=LONGEST_SPAN)
    time_format: str | None = None
    zone: Zone | None = None
    blank: Literal["refuse", "drop", "earliest"] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.model_fields_set and (self.column is None) == (self.of is None):
            raise ValueError("give either column or of")
        for key in ("time_of_day", "time_format", "zone"):
            if self.of and getattr(self, key):
                raise ValueError(f"{key} is for a column. Give it where that column is named")
        return self

    @property
    def is_none(self) -> bool:
        return self.column is None and self.of is None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.time_of_day) if name is not None]


def _time(value: Any) -> Any:
    if isinstance(value, str | int) and value != "":
        return {} if str(value).lower() == "none" else {"column": str(value)}
    return None if value in ("", {}) else value


def _of_an_end(time: Time | None) -> Time | None:
    if time and time.of not in (None, "head", "tail"):
        raise ValueError("an edge takes the time `of: head` or `of: tail`")
    return time


NodeTime = Annotated[Time | None, BeforeValidator(_time)]  # None leaves it open
EdgeTime = Annotated[NodeTime, AfterValidator(_of_an_end)]


class End(Section):
    """Columns that hold ids of a node type."""

    column: Annotated[Names, Field(min_length=1)]
    type: str
    joined_by: Mark | None = None
    dangling: RefuseOrDrop = "refuse"


class Link(End):
    time: EdgeTime = None  # without one, that of its node's row


class Nodes(FeatureColumns):
    sheet: str | None = None  # before the table, whose path it ends
    table: Source = None  # without one, the type's nodes are the ids that relations mention
    format: Format = Format()
    id: str | None = None
    repeated: Literal["refuse", "first"] = "refuse"
    links: dict[str, Link] = Field(default_factory=dict)
    time: NodeTime = None
    known_ahead: Names = Field(default_factory=list)  # dates that may be later than their row

    @model_validator(mode="after")
    def _has_ids(self) -> Self:
        given = self.model_fields_set - ({"time"} if self.time and self.time.is_none else set())
        if given and (self.table is None or self.id is None):
            raise ValueError("give both table and id, or nothing for a type that exists only as ids")
        if self.time and self.time.of not in (None, *self.links):
            links = ", ".join(self.links) or "it has none"
            raise ValueError(f"time.of must name one of the type's links ({links}), not {self.time.of!r}")
        return self


class Edges(Section):
    sheet: str | None = None
    table: Source
    format: Format = Format()
    head: End
    tail: End
    relation: str | None = None  # the column that names each row's relation, in a table of triples
    time: EdgeTime = None

    @model_validator(mode="after")
    def _one_head(self) -> Self:
        if self.relation and self.relation in (*self.head.column, *self.tail.column):
            raise ValueError("the relation needs a column of its own")
        if len(self.head.column) > 1 or self.head.joined_by:
            raise ValueError("a row has one head. Only the tail takes several columns or joined_by")
        return self


class Target(Section):
    node: str | None = None
    column: str | None = None
    task: Literal["classification", "regression", "link_prediction", "recommendation"] | None = None
    joined_by: Mark | None = None
    classes: Names | None = None
    positive: Text | None = None  # of two classes, the one that scores are for
    other: RefuseOrDrop = "refuse"
    window: float | None = Field(None, ge=0, lt=LONGEST_SPAN)  # from a label's time until it is known
    sheet: str | None = None
    table: Source = None  # if the labels are not in the node's own table
    format: Format = Format()
    id: str | None = None
    relation: Names = Field(default_factory=list)
    independent: Names = Field(default_factory=list)  # relations whose edges are known before the links
    derive: Derive | None = None

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        if self.derive:
            if self.model_fields_set != {"node", "derive"} or not self.node:
                raise ValueError("derive goes with node, and with no other key")
            return self
        if self.independent and not self.relation:
            raise ValueError("independent goes with relation. Remove it to predict labels")
        of_labels = self.model_fields_set - {"relation", "task", "independent"}
        if of_labels if self.relation else not (self.node and self.column):
            raise ValueError("give node and column to predict labels, or relation alone to predict links")
        tasks = ("link_prediction", "recommendation") if self.relation else ("classification", "regression")
        if self.task not in (None, *tasks):
            raise ValueError(
                f"the task of a {'relation' if self.relation else 'column'} is {' or '.join(tasks)}"
            )
        if (self.table is None) != (self.id is None):
            raise ValueError("labels in a table of their own need both table and id")
        of_classes = sorted(self.model_fields_set & {"joined_by", "classes", "positive", "other"})
        if self.task == "regression" and of_classes:
            raise ValueError(f"{of_classes[0]} is only for classes. Remove it, or `task: regression`")
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError("classes lists a name twice")
        return self


class Split(Section):
    by: Literal["random", "stratified", "column", "time", "file"] = "random"
    test: float = Field(0.2, gt=0, lt=1)
    valid: float = Field(0.1, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    column: str | None = None
    blank: RefuseOrDrop = "refuse"
    valid_from: Text | None = None
    test_from: Text | None = None
    until: Text | None = None
    time_format: str | None = None
    zone: Zone | None = None

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        takes = {
            "column": {"column", "blank"},
            "file": set(),
            "time": set(type(self).model_fields) - {"by", "seed"},
        }.get(self.by, {"test", "valid", "seed"})
        given = self.model_fields_set - {"by"}
        if extra := sorted(given - takes):
            only = f", only {', '.join(sorted(takes))}" if takes else ""
            raise ValueError(f"`by: {self.by}` does not take {extra[0]}{only}")
        if self.by == "column" and self.column is None:
            raise ValueError(f"`by: {self.by}` needs a column")
        for part in ("valid", "test"):
            if {part, f"{part}_from"} <= given:
                raise ValueError(f"give {part} or {part}_from, not both")
        if self.test + self.valid >= 1:
            raise ValueError("test and valid must add up to less than 1")
        if self.by == "time" and not self.valid:
            raise ValueError("valid must be above 0, or models would validate on the past of their training")
        return self


class Description(Section):
    format: Format = Format()
    nodes: Annotated[dict[str, Nodes], Field(min_length=1)]
    edges: dict[str, Edges] = Field(default_factory=dict)
    target: Target = Target.model_construct()  # newer tables, which are only predicted for, need none
    split: Split = Split()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        check_names("node type", self.nodes)
        relations = self.relations()
        if not relations:
            raise HGBError("The graph has no relation. Add a table under edges, or links to a node type.")
        mentioned = {end for relation in relations for end in (relation.head, relation.tail)}
        for node_type in sorted(({self.target.node} | mentioned) - {None, *self.nodes}, key=str):
            raise HGBError(
                f"The node type {node_type!r} is not under nodes ({', '.join(self.nodes)}). Correct it, or "
                f"add `{node_type}: {{}}` there if it exists only as ids."
            )
        for node_type, nodes in self.nodes.items():
            if nodes.table is None and node_type not in mentioned:
                raise HGBError(f"The node type {node_type} has no table, and no relation mentions it.")
        if (
            self.target.column
            and self.target.table is None
            and self.nodes[str(self.target.node)].table is None
        ):
            raise HGBError(f"{self.target.node} has no table. Give the target a table and an id.")
        return self

    @property
    def has_target(self) -> bool:
        return "target" in self.model_fields_set

    @property
    def targets(self) -> tuple[Relation, ...]:
        return find_relations(self.target.relation, self.relations())

    def relations(self) -> dict[Relation, Edges]:
        """Every relation as an edge table. A node table's links have its ids as their heads.

        A table of triples stands here as one relation, under its own name.
        """
        found: list[tuple[str, Edges]] = []
        for node_type, nodes in self.nodes.items():
            for name, link in nodes.links.items():
                head = End(column=[str(nodes.id)], type=node_type)
                inherited = Time(of="head") if nodes.time and not nodes.time.is_none else nodes.time
                edges = Edges.model_construct(
                    table=nodes.table, format=nodes.format, head=head, tail=link, time=link.time or inherited
                )
                found.append((name, edges))
        relations: dict[Relation, Edges] = {}
        for name, edges in [*found, *self.edges.items()]:
            check_names("relation", [name])
            relation = Relation(edges.head.type, name, edges.tail.type)
            if relations.setdefault(relation, edges) is not edges:
                raise HGBError(f"The relation {relation} is described twice. Rename one.")
        return relations


S = TypeVar("S", bound=Section)


def parse(section: type[S], fields: Any, folder: Path = Path(), prefix: str = "") -> S:
    try:
        return section.model_validate(fields, context={"folder": folder})
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            place = ".".join(map(str, [*filter(None, [prefix]), *fault["loc"]])) or "description"
            faults.append(f"{place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}")
        raise HGBError(f"{'; '.join(faults)}.") from None


def read_description(source: str | os.PathLike[str] | Mapping[str, Any]) -> Description:
    """A file's tables are relative to that file, and a dict's to the working folder."""
    if isinstance(source, Mapping):
        return parse(Description, source)
    path = Path(source)
    if not path.is_file():
        raise HGBError(f"There is no description at {path}.")
    fields = read_settings(path)
    try:
        return parse(Description, fields, path.parent)
    except HGBError as error:
        raise FileFormatError(str(path), None, str(error)) from None
