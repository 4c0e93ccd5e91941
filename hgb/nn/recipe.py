"""How a model trains, where that differs from Adam on the task's loss."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from hgb.core.errors import HGBError
from hgb.core.graph import Array


class Step(NamedTuple):
    """One training step, after its forward pass.

    Attributes:
        loss: The task's loss.
        nodes: The global ids that the step embedded.
        embeddings: Their rows, `[nodes, width]`.
        plan: What the encoder was given. Calling it on this again gives a second view under dropout.
    """

    loss: Tensor
    nodes: Array
    embeddings: Tensor
    plan: Any


class Phase(NamedTuple):
    """Steps on a loss other than the task's.

    Attributes:
        losses: Called each time that the phase runs. It yields one loss for each step.
        optimizer: What takes those steps.
        each_epoch: Whether the phase ends every epoch, before validation, or runs once before the first.
        unaffected_by: Settings that a built-in model's one phase before the first epoch does not read.
            Runs that differ only in these share its outcome.
    """

    losses: Callable[[], Iterable[Tensor]]
    optimizer: Optimizer
    each_epoch: bool = False
    unaffected_by: tuple[str, ...] = ()


class WarmStart(NamedTuple):
    """Embeddings from another model, which is trained first on the same problem and seed, and cached.

    Attributes:
        model: The other model's name.
        settings: Its settings, where they differ from its defaults.
        load: Called before training with its embedding of every node, `[total_nodes, its width]`.
    """

    model: str
    settings: Mapping[str, Any]
    load: Callable[[Tensor], object]


class Recipe:
    """How a model trains. An encoder names a subclass as its `Recipe`, and overrides some of the methods.

    It adds to the recipe of the encoder's parent class, unless it is `hgb.Recipe` itself.

    Early stopping and validation stay the task's. Parameters belong in the encoder, since a recipe is
    neither trained nor saved. Any further method's name starts with `_`, so that a misspelt one is refused.

    Args:
        model: The task's `Head`, which holds the encoder and the decoder.

    Attributes:
        encoder: The model's encoder.
        problem: The graph and the examples.
        config: The run's settings.
        least_gain: How far a validation criterion must improve, since it last did so, to renew the patience.
        refit: None, except in `hgb refit`, where the validation examples train too and may choose nothing.
            `refit.choices.chosen` is then what the encoder's `report` gave under `chosen` in the run.
    """

    least_gain = 0.0
    refit: Any = None

    def __init__(self, model: Any) -> None:
        self.model, self.encoder = model, model.encoder
        self.problem, self.config = model.problem, model.config

    def optimizer(self, parameters: list[nn.Parameter]) -> Optimizer:
        """The optimiser of the task's loss. By default it is Adam with `lr` and `weight_decay`.

        Args:
            parameters: All that train, the decoder's included.
        """
        return Adam(parameters, self.config.lr, weight_decay=self.config.weight_decay, fused=True)

    def scheduler(self, optimizer: Optimizer) -> LRScheduler | None:
        """A learning rate schedule, which moves on after each epoch.

        A `ReduceLROnPlateau` watches the first criterion of `stop_on`, whichever its `mode`.

        Args:
            optimizer: What `optimizer` returned.
        """
        return None

    def extra_loss(self, step: Step) -> Tensor | float:
        """A scalar to add to a training step's loss.

        Args:
            step: The step's loss, nodes, embeddings and plan.
        """
        return 0.0

    def phases(self) -> Sequence[Phase]:
        """Pretraining, or further steps at the end of each epoch."""
        return ()

    def warm_start(self) -> WarmStart | None:
        """Another model whose embeddings this one starts from."""
        return None

    def solve(self) -> None:
        """Fit what takes no gradient steps, such as a library's model, before the first epoch.

        It counts in the run's time, and is not called for a model that is loaded. So it must leave what it
        finds in the encoder's buffers. A model without parameters needs no other training.
        """


def make_recipe(model: Any) -> Recipe:
    """With the recipes of the encoder's parent classes, or a variant would differ in more than it states."""
    stated = (vars(each)["Recipe"] for each in type(model.encoder).__mro__ if "Recipe" in vars(each))
    bases = dict.fromkeys(takewhile(lambda each: each is not Recipe, stated))
    recipe = type("Recipe", (*bases, Recipe), {})(model)
    if has_other_parameters(vars(recipe).values(), model):
        raise HGBError("The Recipe holds parameters, which would never train. Move them to the encoder.")
    return recipe


def has_other_parameters(members: Iterable[object], model: nn.Module) -> bool:
    """Whether any of the members could learn, but is no part of the model."""
    held = nn.ParameterList(each for each in members if isinstance(each, nn.Module | nn.Parameter))
    return bool({each for each in held.parameters() if each.requires_grad} - set(model.parameters()))
