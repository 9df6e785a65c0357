"""What a map's user should know about the data behind it. docs/damaged-data.md says when each flag is raised."""

from typing import Literal, NamedTuple

Flag = Literal[
    "gap", "excess_noise", "doubtful_detector", "inconsistent", "poor_template", "wrong_band", "short_series",
    "no_series", "unknown_phase", "no_sensitivity", "no_distance", "no_masses",
    "prior_excludes_source", "ignored_option",
]  # fmt: skip


class Caution(NamedTuple):
    """`detector` is None where the cause lies in no one detector."""

    flag: Flag
    detector: str | None
    cause: str

    def __str__(self) -> str:
        return f"{self.flag}{f' in {self.detector}' if self.detector else ''}: {self.cause}"
