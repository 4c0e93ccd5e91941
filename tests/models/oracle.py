"""Reading the files in oracles/: outputs and gradients of the original models on tiny inputs."""

import json
from pathlib import Path

import numpy as np
import torch

from hgb.core.graph import Graph, Relation
from hgb.core.problem import Examples, Problem
from hgb.tasks.node_classification import NodeClassification

NO_EXAMPLES = Examples(np.zeros(0, int), np.zeros(0, int))


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def heads_side_by_side(weight):
    """[head, in, out] -> [in, head x out]"""
    return weight.transpose(0, 1).flatten(1)


class Oracle:
    def __init__(self, name):
        self.data = json.loads((Path(__file__).parent / "oracles" / f"{name}.json").read_text())
        self.settings = self.data["settings"]
        self.cases = {case["name"]: case for case in self.data["cases"]}

    def graph(self):
        described = self.data["graph"]
        types, offsets = described["node_types"], np.cumsum([0, *described["node_counts"]])
        edges = {
            Relation(types[r["head_type"]], r["name"], types[r["tail_type"]]): (
                np.array(r["edges"]) - offsets[[r["head_type"], r["tail_type"]]]
            ).T
            for r in described["relations"]
        }
        features = [None if x is None else np.array(x) for x in self.data["features"]]
        return Graph(
            dict(zip(types, described["node_counts"], strict=True)),
            edges,
            dict(zip(types, features, strict=True)),
        )

    def node_problem(self):
        graph = self.graph()
        task = NodeClassification(
            next(iter(graph.num_nodes)), tuple("abcd"[: self.settings["classes"]]), False
        )
        return Problem(task, graph, NO_EXAMPLES, NO_EXAMPLES)

    def load(self, module, places):
        """`places` maps each parameter to the oracle's name for it, or to (name, reshape)."""
        self.parameters = dict(module.double().eval().named_parameters())
        self.places = {
            name: place if isinstance(place, tuple) else (place, lambda weight: weight)
            for name, place in places.items()
            if name in self.parameters
        }
        module.load_state_dict(
            {
                name: self._shaped(name, self.data["weights"][source]["value"])
                for name, (source, _) in self.places.items()
            }
        )

    def check(self, case, **outputs):
        for name, output in outputs.items():
            torch.testing.assert_close(output, tensor(case["outputs"][name]), atol=1e-6, rtol=0)
        (outputs[case["loss"]["output"]] * tensor(case["loss"]["G"])).sum().backward()
        for source, expected in case["gradients"].items():
            names = [name for name, place in self.places.items() if place[0] == source]
            assert names, f"no parameter stands for {source}"
            for name in names:
                torch.testing.assert_close(
                    self.parameters[name].grad, self._shaped(name, expected), atol=1e-6, rtol=0
                )

    def _shaped(self, name, values):
        return self.places[name][1](tensor(values)).reshape(self.parameters[name].shape)


def projection_places(prefix="projection", types=3):
    return {
        f"{prefix}.maps.{index}.{ours}": f"Proj.type{index}.{theirs}"
        for index in range(types)
        for ours, theirs in [("weight", "W"), ("bias", "b")]
    }
