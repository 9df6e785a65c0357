"""Writing files so that a reader never finds half of one."""

import gzip
import sys
import uuid
from pathlib import Path

STANDARD_STREAM = Path("-")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, compressing it if its name ends in .gz.

    A symbolic link is followed. Standard output, a FIFO and a device are written into.
    """
    content = gzip.compress(content, 1) if path.suffix == ".gz" else content
    if path == STANDARD_STREAM:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    target = path.resolve()
    if path.exists() and not (target.is_file() and path.parent not in (Path("/dev"), Path("/dev/fd"))):
        with path.open("ab") as stream:
            stream.write(content)
        return
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
