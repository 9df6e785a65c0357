"""Slow references that share no numerics with the product: LAL's geometry, sinc interpolation, plain sums."""

from dataclasses import dataclass
from functools import cached_property

import lal
import numba
import numpy as np
from scipy import special


@dataclass
class BruteForce:
    """The log likelihood ratio of a direction, and the mean and deviation of its distance.

    `gps_ns` is the middle of the window of arrival times at the first of `horizons`' detectors.
    """

    event: object
    horizons: dict
    gps_ns: int
    half_window: float
    factor: float = 1.0
    limits: tuple | None = None
    power: int = 2

    def __post_init__(self):
        self.series = [next(t.series for t in self.event.triggers if t.detector == name) for name in self.horizons]
        self.sites = [lal.cached_detector_by_prefix[name] for name in self.horizons]
        self.gps = lal.LIGOTimeGPS(0, self.gps_ns)
        self.loudness = self.factor * np.linalg.norm([abs(series.values).max() for series in self.series])
        self.limits = self.limits or (0, max(self.horizons.values()) / 4)
        self.time_step = 1 / (1000 * self.loudness)

    def snrs(self, ra, dec, times):
        delays = np.array([lal.TimeDelayFromEarthCenter(site.location, ra, dec, self.gps) for site in self.sites])
        snrs = []
        for series, delay in zip(self.series, delays - delays[0], strict=True):
            position = (times + delay + (self.gps_ns - series.epoch_ns) / 1e9) * series.sample_rate
            near = np.round(position).astype(int)[:, None] + np.arange(-36, 37)
            # The series holds frequencies from 0 to half the rate. Centred on 0, a windowed sinc is exact to 1e-9.
            lag = position[:, None] - near
            taps = np.sinc(lag) * np.exp(0.5j * np.pi * lag - (lag / 7) ** 2)
            snrs.append((taps * series.values.take(near, mode="clip")).sum(axis=1))
        return self.factor * np.array(snrs)

    def patterns(self, ra, dec, psi):
        gmst = lal.GreenwichMeanSiderealTime(self.gps)
        patterns = np.array([lal.ComputeDetAMResponse(site.response, ra, dec, psi, gmst) for site in self.sites])
        return self.factor * patterns.T * list(self.horizons.values())

    @cached_property
    def radial(self):
        """Log moments 0, 1 and 2 over distance, on a grid of coherent SNR and log p, less half the SNR squared."""
        step = max(0.15 / max(self.loudness, 10), 0.004)
        top = np.log(self.factor * np.linalg.norm(list(self.horizons.values()))) + 0.1
        log_p = np.arange(top - 11, top, step)
        coherent = np.arange(0, self.loudness + 2, 0.1)
        log_a = np.arange(-5, np.log(self.loudness + 38), step)
        a = np.exp(log_a)
        kernel = np.exp(-((a - coherent[:, None]) ** 2) / 2) * special.i0e(a * coherent[:, None])
        # Each step of optimal SNR is a shell of distance. The faintest takes in all that lie beyond it.
        edges = np.exp(log_p - np.append(-np.inf, log_a + step / 2)[:, None]).clip(
            max(self.limits[0], 1e-9), self.limits[1]
        )
        exponents = self.power + 1 + np.arange(3)
        shells = [-np.diff(edges**power / power if power else np.log(edges), axis=0) for power in exponents]
        low, high, power = *self.limits, exponents[0]
        norm = (high**power - low**power) / power if power else np.log(high / low)
        return np.log(np.array([kernel @ shell for shell in shells]) / norm + 1e-300), log_p[0], step

    def __call__(self, ra, dec):
        """A plain sum over a grid of inclination, polarization and time that grows with the SNR."""
        snrs = self.snrs(ra, dec, np.arange(-self.half_window, self.half_window, self.time_step))
        count = int(max(48, 5 * self.loudness))
        # Nodes crowd where the most sensitive detector is blind, on the scale on which the others then take over.
        horizons = np.array(list(self.horizons.values()))
        scale = np.sort(np.append(horizons, horizons.max()))[-3:].min() / horizons.max()
        count = int(count * max(1, np.arcsinh(1 / scale)))
        edges = np.sinh(np.linspace(-1, 1, count + 1) * np.arcsinh(1 / scale)) * scale
        nodes, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
        plus, cross = self.patterns(ra, dec, 0)
        blind = np.angle(plus + 1j * cross)[horizons.argmax()] + np.pi / 2
        turn = np.exp(-1j * (blind + nodes * np.pi / 2))[:, None] * (plus + 1j * cross)
        cosine = nodes[:, None, None]
        response = ((1 + cosine**2) / 2 * turn.real + 1j * cosine * turn.imag).reshape(-1, len(self.sites))
        power = (abs(snrs) ** 2).sum(axis=0)
        snrs = np.ascontiguousarray(snrs[:, power > min(power.max() - 100, power.max() / 2)].T)
        top, sums = _sum_moments(response, np.log(np.outer(widths, widths)).ravel(), snrs, *self.radial)
        mean = sums[1] / sums[0]
        share = self.time_step / (2 * self.half_window)
        return top + np.log(sums[0] * share), mean, np.sqrt(sums[2] / sums[0] - mean**2)

    def when_loud(self, ra, dec):
        """The same for a loud source that is well inside a prior uniform in volume, and seen in both polarizations.

        The likelihood is Gaussian in the two circular amplitudes, so this averages their prior over draws from it.
        """
        plus, cross = self.patterns(ra, dec, 0)
        response = np.array([plus + 1j * cross, plus - 1j * cross]).T
        covariance = np.linalg.inv(response.conj().T @ response)
        centre = 0.0
        for reach in (self.half_window, self.half_window / 50, 200 * self.time_step):
            times = centre + np.linspace(-reach, reach, 401)
            projected = response.conj().T @ self.snrs(ra, dec, times)
            fit = np.sum(projected.conj() * (covariance @ projected), axis=0).real / 2
            centre = times[fit.argmax()]
        noise = np.random.default_rng(0).standard_normal((2, 20_000, 2)).view(complex)[..., 0]
        roots = np.sqrt(abs(covariance @ projected[:, [fit.argmax()]] + np.linalg.cholesky(covariance) @ noise))
        distance = roots.sum(axis=0) ** -2
        # The roots are (1 +- cos i) / 2 sqrt(r), which gives d(r) d(cos i) = 4 r^2 d(root) d(root).
        prior = 3 * distance**2 / self.limits[1] ** 3 / 2 * 4 * distance**2 / np.prod(4 * np.pi * roots**3, axis=0)
        gaussian = (2 * np.pi) ** 2 * np.linalg.det(covariance).real
        mean = np.average(distance, weights=prior)
        deviation = np.sqrt(np.average((distance - mean) ** 2, weights=prior))
        over_time = special.logsumexp(fit) + np.log((times[1] - times[0]) / (2 * self.half_window))
        return over_time + np.log(gaussian * prior.mean()), mean, deviation


@numba.njit(fastmath=True)
def _sum_moments(responses, log_shares, snrs, tables, first_log_p, step):
    top, sums = -1e300, np.zeros(3)
    for response, log_share in zip(responses, log_shares):  # noqa: B905
        p = 0.0
        for part in response:
            p += part.real**2 + part.imag**2
        p = np.sqrt(p)
        column = max((np.log(p) - first_log_p) / step, 0.0)
        j = int(column)
        for snr in snrs:
            overlap = 0j
            for k in range(len(snr)):
                overlap += response[k].conjugate() * snr[k]
            # No likelihood passes exp(coherent^2 / 2).
            if overlap.real**2 + overlap.imag**2 < 2 * (top - 20 - log_share) * p**2:
                continue
            coherent = np.sqrt(overlap.real**2 + overlap.imag**2) / p
            i = int(coherent * 10)
            for order in range(3):
                table = tables[order]
                near = table[i, j] + (column - j) * (table[i, j + 1] - table[i, j])
                far = table[i + 1, j] + (column - j) * (table[i + 1, j + 1] - table[i + 1, j])
                log = log_share + coherent**2 / 2 + near + (coherent * 10 - i) * (far - near)
                if order == 0 and log < top - 20:
                    break
                if order == 0 and log > top:
                    sums *= np.exp(top - log)
                    top = log
                sums[order] += np.exp(log - top)
    return top, sums
