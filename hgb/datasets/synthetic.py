"""Generated datasets, which need no network.

They draw only integers and uniform numbers from RandomState, which are the same on every platform.
"""

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Graph, Relation
from hgb.core.problem import Examples
from hgb.datasets.content import Content, compact, sorted_edges
from hgb.tasks.node_classification import NodeClassification

FIELDS = ("algebra", "biology", "chemistry", "dynamics")


def bibliography() -> Content:
    """Authors to sort into fields. Their own words say little; their papers and venues say much more."""
    random = np.random.RandomState(0)
    counts = {"author": 600, "paper": 800, "term": 100, "venue": 12}
    fields = {name: random.permutation(count) % len(FIELDS) for name, count in counts.items()}

    def link(head: str, tail: str, per_head: int, loyalty: float) -> Array:
        """A share `loyalty` of the tails is drawn from the head's own field, the rest from anywhere."""
        heads = np.repeat(np.arange(counts[head]), per_head)
        by_field = np.argsort(fields[tail], kind="stable").reshape(len(FIELDS), -1)
        near = by_field[fields[head][heads], random.randint(by_field.shape[1], size=len(heads))]
        anywhere = random.randint(counts[tail], size=len(heads))
        tails = np.where(random.random_sample(len(heads)) < loyalty, near, anywhere)
        return np.unique(np.stack([heads, tails]), axis=1)

    def words(node_type: str, width: int, own: float, other: float) -> Array | sparse.csr_array:
        """A bag of words, in which a node uses those of its own field more often."""
        is_own = fields[node_type][:, None] == np.arange(width) % len(FIELDS)
        used = random.random_sample(is_own.shape) < np.where(is_own, own, other)
        return compact(sparse.csr_array(used.astype(np.float32)))

    edges = {}
    for head, tail, per_head, loyalty in [
        ("author", "paper", 4, 0.75),
        ("paper", "term", 3, 0.4),
        ("paper", "venue", 1, 0.8),
    ]:
        heads, tails = link(head, tail, per_head, loyalty)
        edges[Relation(head, "to", tail)] = sorted_edges(heads, tails)
        edges[Relation(tail, "to", head)] = sorted_edges(tails, heads)
    features = {
        "author": words("author", 32, own=0.2, other=0.1),
        "paper": words("paper", 64, own=0.25, other=0.05),
        "term": words("term", 16, own=0.7, other=0.3),
        "venue": None,
    }

    authors = Examples(np.arange(counts["author"], dtype=np.int64), fields["author"].astype(np.int64))
    labelled, test = np.split(random.permutation(len(authors)), [len(authors) * 3 // 10])
    return Content(
        task=NodeClassification("author", FIELDS, multi_label=False),
        graph=Graph(counts, edges, features),
        labelled=authors.take(np.sort(labelled)),
        test=authors.take(np.sort(test)),
    )
