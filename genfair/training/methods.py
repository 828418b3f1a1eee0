"""The objective that each value of `objective.method` names."""

from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.training.baselines import GroupDRO, GroupLabels, Oversample, Reweight
from genfair.training.objectives import Objective, Selective


def build_objective(
    settings: ObjectiveSettings, training: TrainingSettings, groups: GroupLabels
) -> Objective:
    match settings.method:
        case "ce":
            return Objective()
        case "selective":
            within = training.micro_batch_size if settings.selects_by_micro_batch else None
            return Selective(settings.gamma, within)
        case "reweight":
            return Reweight(groups)
        case "oversample":
            return Oversample(groups)
        case "group_dro":
            return GroupDRO(groups, settings.group_step_size)
