"""Which method a request gets, and what it then goes without."""

from skylocator.cautions import Caution
from skylocator.errors import InputError
from skylocator.options import DEFAULTS, Options
from skylocator.signal.observation import Observation

NEURAL = ("kde", "flow")
_LIKELIHOOD = ("refined", "joint")
# The methods that read each option. Every method reads the others.
_READ_BY = {
    **dict.fromkeys(
        ["rescale_loglikelihood", "min_distance", "max_distance", "prior_distance_power", "cosmology", "agreement"],
        _LIKELIHOOD,
    ),
    **dict.fromkeys(["prior_chirp_mass_power", "min_mass", "min_mass_ratio"], ("joint",)),
    "samples": ("joint", "kde"),
    "bandwidth": ("kde",),
}


def choose_method(options: Options, observation: Observation, most: str) -> str:
    """Return the method asked for. `auto` goes as far as the data allow, up to `most`."""
    detectors = sorted(observation.detectors, key=lambda data: data.name)
    incomplete = ", ".join(data.name for data in detectors if not (data.is_measured and data.psd))
    has_horizon = any(data.horizon for data in detectors)
    if options.method == "auto":
        return "kde" if not has_horizon else "refined" if incomplete else most
    if options.method == "joint" and incomplete:
        raise InputError(f"method joint needs an SNR series and a psd for {incomplete}")
    if options.method == "refined" and not has_horizon:
        raise InputError(f"method refined needs a psd or sigmasq for {incomplete}, or for at least one of them")
    return options.method


def shortcomings(options: Options, method: str, observation: Observation) -> list[Caution]:
    """Return what the request lacks for a method, and the options that the method has no use for."""
    cautions = []
    for data in sorted(observation.detectors, key=lambda data: data.name):
        if not data.is_measured:
            cautions.append(Caution("no_series", data.name, "the template's autocorrelation stood in for its series"))
        if data.horizon is None and method == "refined":
            cause = "it has no PSD and no trustworthy sigmasq, so the map is marginalized over its sensitivity"
            cautions.append(Caution("no_sensitivity", data.name, cause))
    if options.method == "auto" and method in NEURAL:
        cause = "no detector has a PSD or a trustworthy sigmasq, so the map is the network's and has no distance"
        cautions.append(Caution("no_distance", None, cause))
    ignored = [
        name
        for name, readers in _READ_BY.items()
        if method not in readers and getattr(options, name) != getattr(DEFAULTS, name)
    ]
    # The network for masses runs where a PSD is missing, and the one for the sky where its agreement is asked for.
    if not all(data.psd for data in observation.detectors):
        ignored = [name for name in ignored if _READ_BY[name] != ("joint",) and name != "samples"]
    elif options.agreement:
        ignored = [name for name in ignored if name != "samples"]
    if ignored:
        cautions.append(Caution("ignored_option", None, f"method {method} does not use {', '.join(ignored)}"))
    return cautions
