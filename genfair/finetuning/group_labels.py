"""The one way by which a group label reaches an objective."""

from itertools import compress

from genfair.config.recipe import Recipe
from genfair.data.groups import group_rows, message_for_recipe
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.progress import log
from genfair.training.objectives import GroupLabels


def training_groups(recipe: Recipe, rows: Table) -> GroupLabels:
    """Empty unless the method is one of the baselines that are defined by groups."""
    if (spec := recipe.group_labels) is None or not recipe.objective.sees_groups:
        return {}
    method = recipe.objective.method
    try:
        grouping = group_rows(rows, spec)
    except InputError as error:
        cause = message_for_recipe(error, "objective.by")
        raise InputError(f"{method} cannot group the training split by '{spec}'. {cause}") from None
    if len(grouping.names) < 2:
        raise InputError(
            f"{rows.name}: {method} needs two groups or more, and '{spec}' gives {len(grouping.names)} in "
            "the training split. Set objective.by to another attribute."
        )
    size, smallest = min(zip(grouping.members.sum(0).tolist(), grouping.names, strict=True))
    if size < recipe.audit.min_group:
        log.warning(
            "%s gives the group '%s' the weight of any other, but it has only %d of the training examples. "
            "To treat them as unknown, leave their cells empty.",
            method,
            smallest,
            size,
        )
    return {
        id_: sorted(compress(grouping.names, members))
        for id_, members in zip(rows.text("id"), grouping.members.tolist(), strict=True)
    }
