"""R-GCN's entity classification sets: gzipped N-Triples, and two tables of labels."""

import gzip
from collections import defaultdict
from typing import IO, Any

import numpy as np

from hgb.core.graph import Graph, Relation
from hgb.core.pairs import distinct_edges
from hgb.core.problem import Examples
from hgb.datasets.content import Content
from hgb.datasets.files import DatasetFiles
from hgb.datasets.formats.one_type import reading
from hgb.datasets.registry import DatasetSpec
from hgb.tasks import NodeClassification

IS_A = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
RESOURCE, LITERAL = "resource", "literal"
IRI, BLANK = "iri", "blank"

# Its kind, its text, and a literal's datatype and language. Nodes are numbered in the order of these.
Term = tuple[str, ...]


def read(files: DatasetFiles, spec: DatasetSpec) -> Content:
    """The types are the class that the registry's first type names, all other resources, and literals.

    A predicate gives a relation for each pair of types that it joins. The labels have no say in the graph.
    """
    triples_file, train_file, test_file = spec.files
    target = next(iter(spec.node_types))
    with reading(files, triples_file) as stream:
        graph, ids = _graph(_triples(stream), target)
    parts: list[Examples] = []
    classes: list[str] = []
    for name in (train_file, test_file):
        with reading(files, name) as stream:
            rows = [line.split("\t") for line in stream.read().decode().splitlines()[1:]]
            classes = classes or sorted({label for _, _, label in rows})  # test labels never shape the task
            found = sorted((ids[IRI, entity], classes.index(label)) for entity, _, label in rows)
            parts.append(Examples(*np.array(found, np.int64).T))
    task = NodeClassification(target, tuple(classes), multi_label=False, with_accuracy=True)
    return Content(task, graph, parts[0], parts[1])


def _triples(stream: IO[bytes]) -> list[tuple[Term, str, Term]]:
    import pyoxigraph  # a cached load should not pay for it

    def term(node: Any) -> Term:
        if isinstance(node, pyoxigraph.Literal):
            return LITERAL, node.value, node.datatype.value, node.language or ""
        return BLANK if isinstance(node, pyoxigraph.BlankNode) else IRI, node.value

    # This parser keeps the labels of blank nodes and the spelling of numbers, on which the ids depend.
    parsed = pyoxigraph.parse(gzip.decompress(stream.read()), pyoxigraph.RdfFormat.N_TRIPLES)
    try:
        return [(term(each.subject), each.predicate.value, term(each.object)) for each in parsed]
    except SyntaxError as error:
        raise ValueError(error.msg) from None


def _graph(triples: list[tuple[Term, str, Term]], target: str) -> tuple[Graph, dict[Term, int]]:
    """The graph, and the ids of the target type's terms."""
    members = {
        head for head, verb, tail in triples if verb == IS_A and tail[1].casefold().endswith(f"#{target}")
    }

    def type_of(term: Term) -> str:
        return target if term in members else LITERAL if term[0] == LITERAL else RESOURCE

    ids: dict[str, dict[Term, int]] = {target: {}, RESOURCE: {}, LITERAL: {}}
    for term in sorted({end for head, _, tail in triples for end in (head, tail)}):
        own = ids[type_of(term)]
        own[term] = len(own)
    pairs = defaultdict(list)
    for head, verb, tail in triples:
        relation = Relation(type_of(head), verb, type_of(tail))
        pairs[relation].append((ids[relation.head][head], ids[relation.tail][tail]))
    order = sorted(pairs, key=lambda relation: (relation.name, relation.head, relation.tail))
    edges = {relation: distinct_edges(np.array(pairs[relation]).T) for relation in order}
    return Graph({name: len(own) for name, own in ids.items()}, edges, dict.fromkeys(ids)), ids[target]
