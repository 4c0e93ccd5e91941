"""A node's features and its meta-path neighbourhoods as a sparse matrix. No label is read."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse

from hgb.core.chunks import chunks
from hgb.core.graph import Array, Graph, Relation
from hgb.models._solved import Arrays, Solving
from hgb.walks.metapaths import MetaPath, describe
from hgb.walks.relations import adjacency, two_way

KINDS = NUMBERS, WORDS, IDS, DEGREES = "numbers", "words", "ids", "degrees"
MOST_PATHS = 128  # of each length
FEW_COLUMNS = 64  # so few are no vocabulary


class NeighbourhoodConfig(Solving):
    id_hops: int = Field(2, ge=0, le=2, description="longest meta-path whose ends count by their ids")
    feature_hops: int = Field(1, ge=0, le=2, description="longest meta-path that features are averaged over")
    entries: int = Field(1024, ge=1, description="most non-zeros that meta-paths add to the mean row")


class Block(NamedTuple):
    kind: str
    path: MetaPath = ()
    latest: tuple[int, ...] = ()  # on a timeline, how many edges each step takes


class Neighbourhoods(Arrays):
    """Rows for the nodes of one type. A block of columns describes the ends of one meta-path.

    Each end weighs the chance that a random walk along the path stops there. The empty path ends at the node.

    - `numbers` is the mean of the ends' numeric columns. Those are standardised, and then scaled together
      to a mean squared length of 1, so that a row's own length still counts.
    - `words` is the mean of their other columns, such as a bag of words, scaled to length 1.
    - `ids` has a column for each possible end, and is scaled to length 1. A type that is fed zeros has none.
    - `degrees` has log(1 + neighbours) for each relation and for all, over the root of its width.

    `fit` stores the blocks, their columns and the scaling. `matrix` reads only those and the graph, so they
    also serve a graph with other edges, or with further nodes after the old ones.

    Attributes:
        planned: The blocks that `fit` will store: the smallest ones that stay within `config.entries`.
        sizes: For each of them, a bound on the non-zeros of its mean row.
    """

    def __init__(self, graph: Graph, target: str, config: NeighbourhoodConfig) -> None:
        super().__init__("layout", "columns", "is_number", "centre", "factor")
        self.schema, self.graph, self.target = two_way(graph), graph, target
        self.relations = list(self.schema.graph.edges)
        self._steps: dict[Relation, sparse.csr_array] = {}
        self._parts: dict[tuple[str, str], Any] = {}
        given = {name: rows for name, rows in graph.features.items() if rows is not None}
        self._places = dict(zip(given, _runs([rows.shape[1] for rows in given.values()]), strict=True))
        self._is_number = {name: _is_number(self._fitting_rows(name)) for name in given}
        self._plan(config)

    def fitting_nodes(self) -> Array:
        """The nodes whose rows, without their labels, a model may fit on."""
        return np.arange(self.graph.num_nodes[self.target])

    def fit(self, nodes: Array, most: int | None = None) -> None:
        """Keep the columns that these nodes have, and of each block at most the `most` commonest."""
        scalings = [_scaling(self._fitting_rows(name), mask) for name, mask in self._is_number.items()]
        is_number, centre, factor = np.hstack([np.zeros((3, 0), np.float32), *scalings])
        layout = list(map(self._stored, self.planned))
        self.store(layout=np.array(layout), is_number=is_number > 0, centre=centre, factor=factor)
        columns = []
        for at, block in enumerate(self.planned):
            rows = self._rows(block, nodes)
            counts = np.bincount(rows.indices, minlength=rows.shape[1])
            least = np.sort(counts)[-most - 1] if most and most < len(counts) else 0
            kept = np.flatnonzero((counts > least) | (block.kind == DEGREES))
            columns.append(np.column_stack([np.full(len(kept), at), kept]))
        self.store(columns=np.concatenate(columns).astype(np.int32))

    def blocks(self) -> list[tuple[Block, slice]]:
        """The stored blocks, each with its columns in `matrix`."""
        blocks = list(map(self._block, self["layout"].tolist()))
        return list(
            zip(blocks, _runs(np.bincount(self["columns"][:, 0], minlength=len(blocks))), strict=True)
        )

    def matrix(self, nodes: Array) -> sparse.csr_array:
        """float32 `[nodes, stored columns]`, for ids within the type."""
        kept = self["columns"][:, 1]
        blocks = [self._rows(block, nodes)[:, kept[own]] for block, own in self.blocks()]
        return _compact(sparse.hstack(blocks, format="csr"))  # scikit-learn takes no 64-bit indices

    def pieces(self, nodes: Array, width: int) -> Iterator[Array]:
        """The nodes in runs whose rows fit in memory, with `width` further numbers for each."""
        return (nodes[part] for part in chunks(self._row_sizes[nodes] + width))

    def width(self, block: Block) -> int:
        """The block's columns, before `fit` drops any."""
        if block.kind == DEGREES:
            return len(self._leaving(self.target)) + 1
        end = self._end(block.path)
        if block.kind == IDS:
            return self.graph.num_nodes[end]
        return int(np.sum(self._is_number[end] == (block.kind == NUMBERS)))

    def held_bytes(self) -> int:
        """What stays beside the graph: each step's matrix, and the sparse features split in two."""
        steps = sum(8 * each.nnz + 4 * each.shape[0] for each in self._steps.values())
        ends = {self._end(path) for kind, path, _ in self.planned if kind in (NUMBERS, WORDS)}
        given = [self.graph.features[each] for each in ends]
        return steps + sum(8 * each.nnz for each in given if isinstance(each, sparse.csr_array))

    def report(self) -> dict[str, Any]:
        skipped = [f"{kind} of {describe(self.schema, path)}" for kind, path, _ in self._skipped]
        facts = {"blocks": len(self["layout"]), "columns": len(self["columns"])}
        return facts | {"skipped_blocks": skipped, "skipped_paths": self._skipped_paths}

    def _fitting_rows(self, node_type: str) -> Any:
        return self.graph.features[node_type]

    def _stored(self, block: Block) -> list[int]:
        return [KINDS.index(block.kind), *map(self.relations.index, block.path), -1, -1][:3]

    def _block(self, stored: list[int]) -> Block:
        return Block(KINDS[stored[0]], tuple(self.relations[each] for each in stored[1:] if each >= 0))

    def _plan(self, config: NeighbourhoodConfig) -> None:
        offered = [Block(DEGREES)]
        for path in [(), *self._paths(max(config.id_hops, config.feature_hops))]:
            given = self.graph.features[self._end(path)]
            is_zeros = sparse.issparse(given) and not given.size  # type: ignore[union-attr]
            kinds = [NUMBERS, WORDS] * (given is not None and len(path) <= config.feature_hops)
            kinds += [IDS] * (0 < len(path) <= config.id_hops)
            offered += [Block(kind, path) for kind in kinds if not is_zeros and self.width(Block(kind, path))]
        sizes = {
            block: int(self._sizes(block).sum()) / self.graph.num_nodes[self.target] for block in offered
        }
        by_size = sorted((block for block in offered if block.path), key=sizes.__getitem__)
        fitting = np.searchsorted(np.cumsum([sizes[block] for block in by_size]), config.entries, "right")
        self._skipped = by_size[fitting:]
        self.planned = [block for block in offered if block not in self._skipped]
        self.sizes = [sizes[block] for block in self.planned]

    def _paths(self, hops: int) -> list[MetaPath]:
        """Of each length, those for which the most first steps can go on to the end."""
        edges, self._skipped_paths = self.schema.graph.edges, 0

        def commonest(counts: dict[MetaPath, int]) -> list[MetaPath]:
            used = sorted(filter(counts.__getitem__, counts), key=lambda path: -counts[path])
            self._skipped_paths += len(used[MOST_PATHS:])
            return used[:MOST_PATHS]

        if not hops:
            return []
        firsts = commonest({(each,): edges[each].shape[1] for each in self._leaving(self.target)})
        if hops == 1:
            return firsts
        starts, counts = {each: np.unique(pairs[0]) for each, pairs in edges.items()}, dict[MetaPath, int]()
        for (first,) in firsts:
            arrivals = np.bincount(edges[first][1], minlength=self.graph.num_nodes[first.tail])
            counts |= {(first, each): int(arrivals[starts[each]].sum()) for each in self._leaving(first.tail)}
        return firsts + commonest(counts)

    def _sizes(self, block: Block) -> Array:
        """For each node, a bound on the non-zeros that its row holds or passes through."""
        end = self._end(block.path)
        sizes = np.ones(self.graph.num_nodes[end], np.int64)
        if block.kind == DEGREES:
            return sizes * self.width(block)
        if block.kind != IDS:
            given = self.graph.features[end]
            is_sparse = isinstance(given, sparse.csr_array)
            sizes = np.diff(given.indptr) if is_sparse else sizes * self.width(block)  # type: ignore[union-attr]
        sizes = np.minimum(sizes, self.width(block), dtype=np.int64)
        for relation in reversed(block.path):
            sizes = np.minimum(self._step(relation).astype(bool) @ sizes, self.width(block))
        walks = block.kind != IDS and len(block.path) > 1
        return sizes + self._sizes(Block(IDS, block.path)) if walks else sizes

    @cached_property
    def _row_sizes(self) -> Array:
        return sum(self._sizes(block) for block, _ in self.blocks())  # type: ignore[return-value]

    def _walks(self, block: Block, nodes: Array) -> sparse.csr_array:
        """`[nodes, ends]`: the chance of each end."""
        count = self.graph.num_nodes[self.target]
        ends = np.ones(len(nodes), np.float32), nodes, np.arange(len(nodes) + 1)
        walks = _compact(sparse.csr_array(ends, shape=(len(nodes), count)))
        for relation in block.path:
            walks = walks @ self._step(relation)
        return walks

    def _degree_rows(self, nodes: Array) -> sparse.csr_array:
        return self._degrees[nodes]

    def _rows(self, block: Block, nodes: Array) -> sparse.csr_array:
        if block.kind == DEGREES:
            return self._degree_rows(nodes)
        walks = self._walks(block, nodes)
        if block.kind == IDS:
            return _unit_rows(walks)
        end = self._end(block.path)
        means = sparse.csr_array(walks @ self._part(end, block.kind))
        if block.kind == WORDS:
            return _unit_rows(means)
        # Centring comes last, so that the features are never copied. A walk that ends nowhere adds nothing.
        place = self._places[end]
        centre, factor = (self[name][place][self["is_number"][place]] for name in ("centre", "factor"))
        shift = sparse.csr_array(walks.sum(axis=1)[:, None]) @ sparse.csr_array(centre[None])
        return (means - shift) @ sparse.diags_array(factor, format="csr")

    def _part(self, node_type: str, kind: str) -> Any:
        if (node_type, kind) not in self._parts:
            given: Any = self.graph.features[node_type]
            wanted = self["is_number"][self._places[node_type]] == (kind == NUMBERS)
            part = given if wanted.all() else sparse.csr_array(given)[:, wanted]
            self._parts[node_type, kind] = _unit_rows(sparse.csr_array(part)) if kind == WORDS else part
        return self._parts[node_type, kind]

    def _step(self, relation: Relation) -> sparse.csr_array:
        """The chance of each tail, for each head."""
        if relation not in self._steps:
            step = _compact(adjacency(self.schema.graph, relation))
            degrees = np.diff(step.indptr)
            step.data = np.repeat(1 / np.maximum(degrees, 1), degrees).astype(np.float32)
            self._steps[relation] = step
        return self._steps[relation]

    @cached_property
    def _degrees(self) -> sparse.csr_array:
        leaving, count = self._leaving(self.target), self.graph.num_nodes[self.target]
        columns = [sparse.csc_array(np.diff(self._step(each).indptr)[:, None]) for each in leaving]
        total = sum(columns, sparse.csc_array((count, 1)))
        degrees = sparse.hstack([*columns, total], format="csr", dtype=np.float32)
        return degrees.log1p() * np.float32(degrees.shape[1] ** -0.5)

    def _leaving(self, node_type: str) -> list[Relation]:
        return [each for each in self.relations if each.head == node_type]

    def _end(self, path: MetaPath) -> str:
        return path[-1].tail if path else self.target


def _is_number(features: Any) -> Array:
    """Words are many sparse columns. One that is negative, or has a value for most nodes, is a number."""
    count, width = features.shape
    if not sparse.issparse(features):
        return np.ones(width, bool)
    filled, negative, valued = (
        np.bincount(features.indices[marked], minlength=width)
        for marked in (features.data != 0, features.data < 0, features.data != 1)
    )
    is_number = (negative > 0) | ((2 * filled > count) & (valued > 0))
    return is_number | (np.sum(~is_number) <= FEW_COLUMNS)


def _scaling(features: Any, is_number: Array) -> Array:
    """`[3, columns]`: whether each is numeric, what to subtract from it and what to multiply it by.

    A column that is mostly zero is not centred, so that it stays sparse. Its other values get size 1.
    """
    count, width = features.shape

    def values() -> Iterator[tuple[Array, Array]]:
        sizes = np.diff(features.indptr) if sparse.issparse(features) else np.full(count, width)
        for part in (sparse.csr_array(features[each]) for each in chunks(sizes, 2**18)):
            yield part.indices, part.data.astype(np.float64)

    filled, total = sum(np.stack([np.bincount(c, w, width) for w in (x != 0, x)]) for c, x in values())  # type: ignore[misc]
    is_full = 2 * filled > count
    centre = is_full * total / count
    squares = sum(np.bincount(c, (x != 0) * (x - centre[c]) ** 2, width) for c, x in values())
    squares = is_number * (squares + (count - filled) * centre**2)
    counted = np.where(is_full, count, filled) * (squares > 0)
    factor = np.sqrt(counted / np.where(squares > 0, squares, 1) * count / max(counted.sum(), 1))
    return np.stack([is_number, centre, factor]).astype(np.float32)


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(matrix.astype(np.float64).power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1), format="csr", dtype=np.float32) @ matrix


def _compact(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices where they suffice, which products then keep."""
    return sparse.csr_array(sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape))


def _runs(sizes: Any) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
