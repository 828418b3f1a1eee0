"""The one way by which a group label reaches training."""

from genfair.config.recipe import Recipe
from genfair.data.groups import group_rows
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.training.baselines import Groups


def training_groups(recipe: Recipe, rows: Table) -> Groups:
    """Empty unless the method is one of the baselines that are defined by groups."""
    if (spec := recipe.group_labels) is None:
        return {}
    grouping = group_rows(rows, spec)
    if len(grouping.labels) < 2:
        raise InputError(
            f"{rows.name}: objective.method={recipe.objective.method} needs two groups or more, and '{spec}' "
            f"gives {len(grouping.labels)} in the training split. Set objective.by to another attribute."
        )
    return {
        id_: sorted(label for label, member in zip(grouping.labels, own, strict=True) if member)
        for id_, own in zip(rows.text("id"), grouping.members.tolist(), strict=True)
    }
