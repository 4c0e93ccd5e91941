"""Each table's id, and the columns that hold the ids of other rows."""

from collections import defaultdict

import numpy as np
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.datasets.describing import naming
from hgb.datasets.describing.kinds import MOST_CATEGORIES, sort_column
from hgb.datasets.describing.schema import Field, Surveyed
from hgb.datasets.importing.spellings import PLACEHOLDER, ROUNDED, SENTINEL, positions_of
from hgb.tables.column import flags, positions_in

WHOLE, FRACTION = r"^-?\d+$", r"^-?\d*[.,]\d+([eE][-+]?\d+)?$"
HUGE = r"^-?\de\+\d+$"
SAMPLE = 1000  # of a column's distinct values, which are sought among ids
RELATION_WORDS = {"relation", "predicate", "rel"}


def connect(tables: list[Surveyed]) -> None:
    for table in tables:
        _choose_key(table)
    for table in tables:
        _find_links(table, tables)
    for table in tables:
        if table.key and _only_joins(table, tables):
            as_edges(table, tables)
    _add_id_types(tables)
    for table in tables:
        _count_dangling(table)


def as_edges(table: Surveyed, tables: list[Surveyed]) -> None:
    """Its rows are no nodes after all, so nothing links to them."""
    table.key = None
    for field in (field for other in tables for field in other.links if field.type is table):
        field.type, field.kind, field.note = None, None, f"it names rows of {table.name}, which are edges"


def require_relation(tables: list[Surveyed], notes: list[str]) -> None:
    """A graph needs one. Without links, rows that share a category are neighbours."""
    if not any(table.edges or (table.key and table.links) for table in tables):
        for table in (each for each in tables if each.key):
            if found := [
                each for each in table.fields if each.kind == "categorical" and each is not table.key
            ]:
                field = max(found, key=lambda each: len(each.values))
                field.type, field.note = _type_name(field), "the tables have no link, so this category is one"
                _count_dangling(table)
    if not any(table.edges or table.key for table in tables):
        cause = (
            "No table has a column of ids, or two that link rows. Add a column `id` to each table of nodes."
        )
        raise HGBError(" ".join([cause, *notes[:3]]))


def _can_be_ids(field: Field) -> bool:
    return field.kind not in ("dates", "vectors") and not field.share(
        f"{FRACTION}|{ROUNDED}|{HUGE}|^(?i:true|false)$"
    )


def _choose_key(table: Surveyed) -> None:
    def rank(field: Field) -> int:
        is_first = field is table.fields[0]
        if field.filled < len(table) and field.column.blank().any():
            if naming.is_own_id(field.name, table.name):
                table.notes.append(f"{field.name} cannot be the id, since it has blanks. Fill them in.")
            return 0
        if field.is_list or not (_can_be_ids(field) or [field.name] == table.primary):
            return 0
        distinct = len(pc.unique(field.column.text())) / len(table)  # an id that looks missing is an id
        if [field.name] == table.primary and distinct == 1:
            return 7
        if naming.is_own_id(field.name, table.name) and distinct > 0.5:
            return 6
        if distinct == 1 and is_first and (field.kind != "numeric" or _counts_rows(field, table)):
            return 5 if naming.is_code(field.name) else 3
        if field.kind is None and distinct > 0.9 and naming.is_code(field.name) and not field.share(WHOLE):
            return 4 if distinct == 1 else 2
        return int(distinct == 1 and not field.share(WHOLE) and field.kind != "numeric")

    ranks = [rank(each) for each in table.fields]
    if not max(ranks) or (len(table.primary) > 1 and max(ranks) < 6):
        return
    key = table.fields[int(np.argmax(ranks))]
    ids = key.column.text()
    first = np.flatnonzero(positions_in(ids, ids) == np.arange(len(ids)))
    if repeats := len(table) - len(first):  # the import keeps only these rows
        kept = [Field(each.name, each.column.take(first)) for each in table.fields]
        table.fields = [each for each in kept if sort_column(each)]
        key = next(each for each in table.fields if each.name == key.name)
    key.kind, key.note = None, ""
    table.key, table.repeats = key, repeats


def _counts_rows(field: Field, table: Surveyed) -> bool:
    """Distinct numbers that are no amounts: they ascend, or have no header to say otherwise."""
    if field.share(r"^\d{1,18}$") < 1:
        return False
    return not table.has_header or bool((np.diff(np.asarray(field.values.cast("int64"))) > 0).all())


def _find_links(table: Surveyed, tables: list[Surveyed]) -> None:
    for columns, name, references in table.foreign:
        other = next((each for each in tables if each.name.casefold() == name.casefold()), None)
        field = table.named(columns[0])
        if len(columns) > 1:
            table.notes.append(f"The foreign key ({', '.join(columns)}) is left out: an id is one column.")
        elif field and other and other.key and other.key is other.named([*references, *other.primary, ""][0]):
            field.type, field.note = (other, "") if _found_share(field, other.key) else (None, field.note)
        elif field:
            field.kind, field.note = None, f"it refers to a column of {name} that is not the id"
    declared = {key.columns[0].casefold() for key in table.foreign if len(key.columns) == 1}
    for field in table.fields:
        if field.name.casefold() not in declared and _can_be_ids(field):
            evidence = [(_evidence(field, table, other), other) for other in tables]
            best = max(score for score, _ in evidence)
            found = [other for score, other in evidence if score == best]
            if best[0] > 1 or (best[0] and len(found) == 1):
                field.type = found[0]
                field.note = "" if best[0] > 1 else "judged by its values alone"


def _evidence(field: Field, table: Surveyed, other: Surveyed) -> tuple[int, float]:
    """How surely the column holds the other table's ids. Small whole numbers lie in most id columns."""
    key, none = other.key, (0, 0.0)
    if not key or key is field:
        return none
    is_id, are_numbers = naming.is_id(field.name), field.share(WHOLE) > 0.5
    by_table = naming.points_to(field.name, other.name)
    by_key = (
        bool(naming.stem(key.name))
        and naming.is_code(key.name)
        and naming.words(field.name) == naming.words(key.name)
    )
    if field is table.key:  # the rows of one table may extend those of another
        is_smaller = (len(table), other.name) < (len(other), table.name)
        extends = by_table or (by_key and (is_smaller or naming.is_own_id(key.name, other.name)))
        if not extends or naming.is_own_id(field.name, table.name):
            return none
    covers = len(field.values) / len(key.values)
    if by_table and are_numbers and not is_id and not naming.is_own_id(field.name, other.name):
        by_table = other is not table and covers > 0.3 and not field.name.casefold().endswith("s")  # a count
    is_own = other is table and bool(naming.SELF_WORDS & set(naming.singulars(field.name)[:1]))
    is_own &= is_id or not are_numbers or naming.words(field.name)[1:] in ([], ["to"], ["by"])
    if are_numbers and not (by_table or by_key or is_own or _are_sparse(key)):
        if not table.has_header:  # the values must then be all the ids, or nearly
            return (
                (1, covers)
                if len(field.values) >= 20 and covers > 0.9 and _found_share(field, key) == 1
                else none
            )
        if table.key or naming.stem(field.name) not in naming.END_WORDS:
            return none
    share = _found_share(field, key)
    if (by_table or by_key) and share >= 0.5:
        return 2 + by_table + naming.is_own_id(key.name, other.name), len(other.name)
    if is_own and share >= 0.8:
        return 2, share
    return (1, share) if share >= 0.9 and len(field.values) > (4 if are_numbers else 1) else none


def _are_sparse(key: Field) -> bool:
    """Whether another number is unlikely to be among these ids by chance."""
    if key.share(r"^\d{1,18}$") < 1:
        return False
    low, high = (each.as_py() for each in pc.min_max(key.values.cast("int64")).values())
    return bool(high - low > 20 * len(key.values) and low >= 1000)


def _found_share(field: Field, key: Field) -> float:
    sample = field.values.filter(~flags(pc.match_substring_regex(field.values, f"{SENTINEL}|^0$")))
    sample = sample if len(sample) else field.values
    sample = sample[:: max(len(sample) // SAMPLE, 1)]
    return float(flags(pc.is_in(key.values, sample)).sum() / len(sample))


def _only_joins(table: Surveyed, tables: list[Surveyed]) -> bool:
    """Two links and an id that is one of them, or that nothing needs."""
    others = [each for each in table.fields if each is not table.key]
    if any(each.type is table for other in tables for each in other.links) or len(table.links) != 2:
        return False
    if table.key in table.links:
        return (
            not table.primary and not table.repeats and not any(each.kind for each in others if not each.type)
        )
    return all(each.type is not None or not (each.kind or naming.is_id(each.name)) for each in others)


def _add_id_types(tables: list[Surveyed]) -> None:
    """Columns of ids or names that have no table. Those of one name, or with the same texts, share a type."""
    groups: dict[str, list[tuple[Surveyed, Field]]] = defaultdict(list)
    for table in tables:
        for field in _loose_columns(table):
            name = _type_name(field) if table.has_header else f"{table.name}_{field.name}"
            if table.relation or (not table.key and name in naming.END_WORDS):
                name = "entity" if table.relation else "node"
            if name not in groups and field.share(WHOLE) < 0.5:
                alike = (each for each, found in groups.items() if any(_overlap(field, f) for _, f in found))
                name = next(alike, name)
            groups[name].append((table, field))
    for name, found in groups.items():
        if len(found) > 1 or not found[0][0].key or len(found[0][1].values) < found[0][1].filled:
            for _, field in found:
                field.type, field.note = name, ""


def _loose_columns(table: Surveyed) -> list[Field]:
    free = [
        each for each in table.fields if each.type is None and each is not table.key and _can_be_ids(each)
    ]
    if not table.key and len(table.fields) == 3 and (middle := table.fields[1]) in free:
        is_named = naming.stem(middle.name) in RELATION_WORDS
        if is_named or (not table.has_header and middle.kind == "categorical" and not middle.share(WHOLE)):
            table.relation = middle
            return [each for each in free if each is not middle]

    def holds_names(field: Field) -> bool:
        is_shared = MOST_CATEGORIES < len(field.values) < 0.75 * field.filled
        return is_shared and naming.words(field.name)[-1:] == ["name"] and bool(naming.stem(field.name))

    found = [
        each
        for each in free
        if (each.joined_by or holds_names(each) or (naming.is_id(each.name) and naming.stem(each.name)))
        and len(each.values) > 1
        and not naming.is_own_id(each.name, table.name)
    ]
    if not table.key and len(found) + len(table.links) < 2 and 1 < len(table.fields) <= 4:
        ends = [each for each in table.fields[:2] if each in free and each not in found]
        if len(ends) + len(found) + len(table.links) >= 2 and not table.primary:
            found = [*ends, *found]
    return found


def _type_name(field: Field) -> str:
    return naming.stem(field.name) or field.name


def _overlap(field: Field, other: Field) -> bool:
    few, many = sorted([field, other], key=lambda each: len(each.values))
    is_alike = naming.is_id(field.name) == naming.is_id(other.name) and field.joined_by == other.joined_by
    return is_alike and len(few.values) > 4 and _found_share(few, many) > 0.5


def _count_dangling(table: Surveyed) -> None:
    for field in table.links:
        odd = field.values.filter(pc.match_substring_regex(field.values, f"{SENTINEL}|{PLACEHOLDER}"))
        if isinstance(field.type, Surveyed) and field.type.key:
            ids = field.type.key.column.text()
            field.dangling = int((positions_of(field.items[1].cells, ids) < 0).sum())
            # As missing, -1 would blank the table's numbers too. As an id without a row, it is dropped.
            table.declare("not_missing", odd.filter(positions_of(odd, ids) < 0).to_pylist())
        else:
            table.declare(
                "missing",
                [each for each in odd.to_pylist() if each not in table.format.get("not_missing", ())],
            )
