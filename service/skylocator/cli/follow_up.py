"""The subcommands `rank` and `region`, which read a finished map."""

import argparse
import io
import tempfile
from pathlib import Path

from skylocator.cli.arguments import check_outputs
from skylocator.errors import InputError
from skylocator.io.files import STANDARD_STREAM, write_atomically

_COLUMNS = ("ra", "dec", "distance", "redshift")
_TABLE_FORMATS = {
    ".fits": "fits", ".ecsv": "ascii.ecsv", ".vot": "votable", ".xml": "votable", ".tsv": "ascii.tab",
    ".txt": "ascii.basic", ".dat": "ascii.basic", ".hdf5": "hdf5", ".h5": "hdf5",
}  # fmt: skip


def add_rank(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", type=Path, help="a FITS sky map")
    add("table", type=Path, help="galaxies or field centres, in any format that astropy reads")
    add("-o", "--output", type=Path, default=STANDARD_STREAM, help="its suffix picks the format (default: CSV)")
    add("--top", type=int, metavar="N", help="only the N likeliest rows")
    add("--radius", type=float, metavar="DEGREES", help="the rows are round fields of this radius")
    add("--table-format", metavar="NAME", help="astropy's name for the table's format, if it cannot tell")
    for name in _COLUMNS:
        add(f"--{name}-column", metavar="NAME", help="if its name is unusual")
    parser.set_defaults(run=_rank)


def add_region(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", type=Path, help="a FITS sky map")
    add("-o", "--output", type=Path, required=True, help="a MOC as .fits, .json or .txt; - is standard output")
    add("--percent", type=float, default=90, help="the credible level (default: 90)")
    parser.set_defaults(run=_region)


def _rank(args: argparse.Namespace) -> None:
    check_outputs([args.output], [args.map, args.table])
    if args.top is not None and args.top < 1:
        raise InputError("--top must be at least 1")
    from skylocator.follow_up import rank
    from skylocator.io.targets import read_table

    columns = {name: getattr(args, f"{name}_column") for name in _COLUMNS}
    ranked = rank(args.map, read_table(args.table, args.table_format), radius=args.radius, **columns)[: args.top]
    kind = _TABLE_FORMATS.get(_suffix(args.output), "ascii.csv")
    with tempfile.TemporaryDirectory() as directory:
        try:
            ranked.write(path := Path(directory) / "table", format=kind, **{"path": "ranked"} if kind == "hdf5" else {})
        except (TypeError, ValueError) as error:
            raise InputError(f"{args.output} cannot hold this table: {error}") from None
        write_atomically(args.output, path.read_bytes())


def _region(args: argparse.Namespace) -> None:
    check_outputs([args.output], [args.map])
    if not 1 <= args.percent <= 100:
        raise InputError(f"--percent is {args.percent:g}, but must be from 1 to 100")
    from skylocator.follow_up import region

    moc, buffer = region(args.map, args.percent / 100), io.BytesIO()
    if kind := {".json": "json", ".txt": "ascii"}.get(_suffix(args.output)):
        buffer.write(moc.to_string(kind).encode())
    else:
        moc.serialize("fits").writeto(buffer)
    write_atomically(args.output, buffer.getvalue())


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
