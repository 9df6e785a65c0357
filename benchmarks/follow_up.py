"""Time what follows a map, beside ligo.skymap's tools: an alert's files, pictures, ranking, regions and tables."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table
from ligo.skymap.io import read_sky_map
from ligo.skymap.postprocess import crossmatch

import skylocator
from common import fresh_events, heading, ms, row, timed
from harness.coinc_writer import table, to_json, to_xml
from harness.events import inject, rendered, sky_map
from harness.servers import command, serve
from skylocator.data.detectors import to_angles
from skylocator.io.products.sky_picture import to_png
from skylocator.io.products.summary import summarize
from skylocator.io.schemas import Query
from skylocator.resources import EXAMPLE


def run(name, *arguments):
    return timed(subprocess.run, [command(name), *map(str, arguments)], check=True, capture_output=True)


def alerts(events, work):
    heading("An alert's files", "What", "HTTP (ms)", "Python (ms)", "Command (s)")
    bodies, results = [to_json(event) for event in events], [sky_map(event) for event in events]
    with serve() as service:
        for kind, suffix in (("fits", "fits"), ("zip", "zip"), ("png", "png")):
            http = median(timed(service.post, body, format=kind) for body in bodies)
            python = median(timed(lambda e=e, kind=kind: rendered(sky_map(e), kind)) for e in events)
            process = median(run("skylocator", "localize", EXAMPLE, "-o", work / f"map.{suffix}") for _ in range(3))
            row(f"`joint`, `format={kind}`", ms(http), ms(python), f"{process:.2f}")
        bare = [to_json(event, psd=False) for event in events]
        row(
            "No PSDs, `format=json`, with PERCIVAL",
            ms(median(timed(service.post, b, format="json") for b in bare)),
            "",
            "",
        )
        many = {"ra": list(range(360)), "dec": [0] * 360, "format": "json"}
        row("`joint`, `format=json`, 360 positions", ms(median(timed(service.post, b, **many) for b in bodies)), "", "")
    row("The picture alone", "", ms(median(timed(to_png, each, summarize(each, Query())) for each in results)), "")
    row("The source's picture alone", "", ms(median(timed(rendered, r, "source_png") for r in results if r.source)), "")
    theirs = run("ligo-skymap-plot", work / "map.fits", "-o", work / "theirs.png", "--contour", 50, 90)
    row("`ligo-skymap-plot`", "", "", f"{theirs:.2f}")


def ranking(work):
    heading("Ranking galaxies", "Galaxies", "`rank` (s)", "`crossmatch` (s)", "The command, FITS to FITS (s)")
    rng, stored = np.random.default_rng(0), read_sky_map(work / "map.fits", moc=True)
    skylocator.rank(stored, Table({"ra": [0.0], "dec": [0.0], "distance": [9.0]}))
    for count in (10**6, 10**7):
        dec, distance = np.degrees(np.arcsin(rng.uniform(-1, 1, count))), 1200 * rng.random(count) ** (1 / 3)
        galaxies = Table({"ra": rng.uniform(0, 360, count), "dec": dec, "distance": distance})
        galaxies.write(work / "galaxies.fits", overwrite=True)
        places = SkyCoord(galaxies["ra"] * units.deg, dec * units.deg, distance * units.Mpc)
        seconds = (
            median(timed(skylocator.rank, stored, galaxies) for _ in range(3)),
            timed(crossmatch, stored, places),
            run("skylocator", "rank", work / "map.fits", work / "galaxies.fits", "-o", work / "ranked.fits"),
        )
        row(f"{count:,}", *(f"{each:.2f}" for each in seconds))
    print(
        f"\n`skylocator region` takes {run('skylocator', 'region', work / 'map.fits', '-o', work / 'moc.fits'):.2f} s."
    )


def batches(work, seed):
    cases = [inject([seed, number], 9 + number % 20) for number in range(300)]
    sources, links = [], []
    for key, case in enumerate(cases):
        ra, dec = map(float, to_angles(case.direction))
        sources.append({"simulation_id": key, "longitude": ra, "latitude": dec, "distance": case.distance})
        link = {"coinc_event:coinc_event_id": 1000 + key, "event_id": key}
        links += [link | {"table_name": name} for name in ("sim_inspiral", "coinc_event")]
    extra = table("sim_inspiral", sources) + table("coinc_event_map", links)
    (work / "coinc.xml").write_bytes(to_xml(*(case.event for case in cases), binary=True, extra=extra))
    plain, scored = (
        min(run("skylocator-localize-coincs", work / "coinc.xml", "-o", work / "maps", *flags) for _ in range(2))
        for flags in ([], ["--table", work / "table.tsv"])
    )
    print(f"A batch of {len(cases)} injections takes {plain:.2f} s, and {scored:.2f} s with `--table`.")


def main():
    seed = int(time.time())
    skylocator.warm_up()
    with tempfile.TemporaryDirectory() as directory:
        alerts(fresh_events(60, seed), Path(directory))
        ranking(Path(directory))
        batches(Path(directory), seed)


if __name__ == "__main__":
    main()
