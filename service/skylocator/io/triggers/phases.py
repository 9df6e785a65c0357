"""The phase convention of a trigger's peak value, which matters only where the peak stands in for a series."""

import cmath
from collections.abc import Sequence
from dataclasses import replace

from skylocator.data.event import Trigger

# By the start of a program's name. ligo.skymap conjugates the phases of its own simulations too, but they are linear.
_CONJUGATES = {"pycbc": False, "bayestar": False, "gstlal": True, "sgnl": True, "mbta": True, "spiir": True}


def conjugates(program: str) -> bool | None:
    """Tell whether a pipeline's coa_phase is the conjugate of one that is linear in the data, if that is known."""
    return next((flag for name, flag in _CONJUGATES.items() if program.startswith(name)), None)


def linear_peaks(triggers: Sequence[Trigger], conjugated: bool | None) -> tuple[Trigger, ...]:
    """Put the peaks in the linear convention, and drop those that cannot be. Any series overrules `conjugated`."""
    conjugated = next((trigger.series.is_conjugated for trigger in triggers if trigger.series), conjugated)
    return tuple(
        replace(trigger, peak=None)
        if trigger.peak is None or conjugated is None or cmath.isnan(trigger.peak)
        else replace(trigger, peak=trigger.peak.conjugate() if conjugated else trigger.peak)
        for trigger in triggers
    )
