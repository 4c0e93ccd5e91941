import pytest

from hgb import HGBError
from hgb.walks.metapaths import choose_metapaths, describe, discover, parse
from hgb.walks.relations import two_way
from tests.walks.graphs import papers

SCHEMA = two_way(papers())


def test_a_stored_reverse_is_used_and_a_missing_one_is_added():
    assert {key.name: value.name for key, value in SCHEMA.reverse.items()} == {
        "cite": "ref",
        "ref": "cite",
        "writes": "rev_writes",
        "rev_writes": "writes",
        "in": "rev_in",
        "rev_in": "in",
    }


@pytest.mark.parametrize(
    ("text", "relations"),
    [
        ("paper-venue-paper", ["in", "rev_in"]),
        (" Paper - VENUE - paper ", ["in", "rev_in"]),
        ("co-author-paper-co-author", ["writes", "rev_writes"]),
        ("paper-ref-paper-in-venue-paper", ["ref", "in", "rev_in"]),
    ],
)
def test_paths_are_read_by_name(text, relations):
    assert [relation.name for relation in parse(SCHEMA, text)] == relations


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("paper-paper", "ambiguous.*paper-cite-paper or paper-ref-paper"),
        ("paper-island-paper", "not a meta-path.*relations"),
        ("paper", "not a meta-path"),
        ("", "not a meta-path"),
        ("paper-venue", "must start and end"),
        ("venue-paper-venue", "must start and end.*paper"),
    ],
)
def test_a_bad_path_gets_its_cause(choice, message):
    with pytest.raises(HGBError, match=message):
        choose_metapaths(SCHEMA, choice, ["paper"])


def test_paths_are_found_from_the_schema_and_read_back():
    found = discover(SCHEMA, "co-author")
    assert [describe(SCHEMA, path) for path in found] == [
        "co-author-paper-co-author",
        "co-author-paper-cite-paper-co-author",
        "co-author-paper-ref-paper-co-author",
        "co-author-paper-venue-paper-co-author",
    ]
    assert [parse(SCHEMA, describe(SCHEMA, path)) for path in found] == found


def test_a_type_without_edges_has_no_path():
    with pytest.raises(HGBError, match="No meta-path starts at island"):
        choose_metapaths(SCHEMA, "auto", ["island"])
