"""Catching, before it trains, the faults of a user's encoder that could still give a score."""

from collections.abc import Callable
from inspect import getmembers_static
from numbers import Integral
from typing import Any

import numpy as np
import torch

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.nn import Encoder, Recipe
from hgb.nn.recipe import has_other_parameters

PROBED_NODES = 7
METHODS = {name for name, member in vars(Encoder).items() if callable(member)}
HOOKS = [name for name in vars(Recipe) if not name.startswith("_")]
# What an author may expect an encoder's member of such a name to do, and where that belongs.
BELONGS = {
    "`optimizer` of a `class Recipe(hgb.Recipe)`": ("optimizer", "optimiser", "configure_optimizers"),
    "`scheduler` of a `class Recipe(hgb.Recipe)`": ("scheduler", "schedule", "lr_scheduler"),
    "`extra_loss` of a `class Recipe(hgb.Recipe)`": ("loss", "extra_loss", "penalty"),
    "`phases` of a `class Recipe(hgb.Recipe)`": ("pretraining", "second_phase"),
    "`warm_start` of a `class Recipe(hgb.Recipe)`": ("warm_start", "start_from"),
    "a head in `task_heads`": (
        "Head",
        "training_step",
        "own_losses",
        "own_decoder",
        "item_scorer",
        "forced_batch_size",
    ),
    "the class attribute `presets`": ("preset", "Presets", "PRESETS"),
    "the class attribute `space`": ("search_space", "Space", "SPACE"),
}


def checked(name: str, build: Callable[[Problem, Any], Any], problem: Problem, config: Training) -> Encoder:
    encoder = build(problem, config)
    if fault := _declaration_fault(encoder) or _unused_member(encoder) or _output_fault(encoder, problem):
        raise HGBError(f"{name} {fault}")
    for key, value in encoder.state_dict().items():  # or saving would fail after all the training
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            raise HGBError(
                f"{name} cannot be saved, since {key} is not a dense tensor. "
                "Register what is built from the graph with persistent=False."
            )
    return encoder


def _declaration_fault(encoder: object) -> str | None:
    if not isinstance(encoder, Encoder):
        return f"builds a {type(encoder).__name__}, which is not an hgb.Encoder."
    own = {*vars(encoder), *encoder._modules, *encoder._parameters, *encoder._buffers}
    for name in sorted(own & METHODS):
        return f"sets self.{name}, which is the name of a method of hgb.Encoder. Give it another name."
    width = getattr(encoder, "width", None)
    if not isinstance(width, Integral) or int(width) < 1:
        has = "no `width`" if width is None else f"the width {width!r}"
        return f"has {has}. Set self.width to the number of columns that `forward` returns."
    if type(encoder).forward is Encoder.forward:
        return "has no `forward(self, nodes)`."
    return None


def _unused_member(encoder: Encoder) -> str | None:
    for place, names in BELONGS.items():
        for name in (each for each in names if hasattr(encoder, each) or hasattr(encoder.Config, each)):
            return f"has `{name}`, which hgb would never use. Move it to {place}, or give it another name."
    for name in sorted({"presets", "task_defaults", "task_heads"} & vars(encoder).keys()):
        return f"sets self.{name}, which is too late for it to count. Make it a class attribute."
    for name, each in vars(encoder).items():
        members = each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple) else ()
        if has_other_parameters(members, encoder):
            return f"keeps layers in self.{name}, where they would never train. Use an nn.ModuleList."
    if not (isinstance(encoder.Recipe, type) and issubclass(encoder.Recipe, Recipe)):
        return "has a `Recipe` that is not a subclass of hgb.Recipe."
    for name in (each for each in dir(encoder.Recipe) if not each.startswith("_") and each not in HOOKS):
        return f"has `Recipe.{name}`, but hgb uses only {', '.join(HOOKS)}. Start a helper's name with _."
    for name, member in getmembers_static(type(encoder), lambda each: isinstance(each, type)):
        if issubclass(member, Recipe) and not issubclass(encoder.Recipe, member):
            return f"has the recipe `{name}`, which hgb would never use. Call it `Recipe`."
    return None


def _output_fault(encoder: Encoder, problem: Problem) -> str | None:
    """Rows for other nodes than those asked for could still give a score, and a wrong one."""
    nodes = _some_of(problem.graph.nodes_of_types(problem.task.embedded_types))
    with torch.no_grad():  # this pass also gives lazy layers their shapes
        rows = encoder.eval()(encoder.plan(nodes))
    encoder.train()
    wanted = [len(nodes), int(encoder.width)]
    if not isinstance(rows, torch.Tensor) or list(rows.shape) != wanted:
        got = (
            f"the shape {list(rows.shape)}" if isinstance(rows, torch.Tensor) else f"a {type(rows).__name__}"
        )
        return (
            f"returned {got} for {len(nodes)} nodes, instead of a tensor {wanted}. `forward(nodes)` must "
            "return one row of `width` columns for each node asked for, as in `return h[nodes]`."
        )
    if rows.dtype != torch.get_default_dtype() and not hasattr(encoder, "task_heads"):
        return f"returned {rows.dtype}, but the decoder takes {torch.get_default_dtype()}."
    return None


def _some_of(nodes: Array) -> Array:
    """Never all of them, which an encoder that ignores the request would get right."""
    count = max(min(PROBED_NODES, len(nodes) - 1), 1)
    return nodes[np.linspace(0, len(nodes) - 1, count).astype(np.int64)]
