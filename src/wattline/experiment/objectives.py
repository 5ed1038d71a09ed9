"""What a comparison or a search may minimise."""

from wattline.core.errors import WattlineError

# Each objective is a power of the energy times a power of the duration.
OBJECTIVES = {"energy": (1, 0), "delay": (0, 1), "edp": (1, 1), "ed2p": (1, 2)}


def check_objective(objective: str) -> None:
    if objective not in OBJECTIVES:
        raise WattlineError(f"the objective is one of {', '.join(OBJECTIVES)}, not {objective!r}")


def cost(objective: str, energy_j: float | None, duration_s: float | None) -> float | None:
    """None where a figure that the objective needs is unknown."""
    of_energy, of_duration = OBJECTIVES[objective]
    if (of_energy and energy_j is None) or (of_duration and duration_s is None):
        return None
    return (energy_j or 0.0) ** of_energy * (duration_s or 0.0) ** of_duration
