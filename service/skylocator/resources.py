"""The files that ship with the package."""

from pathlib import Path

from skylocator.errors import ModelError

_PACKAGE = Path(__file__).parent
# A wheel holds models/ and examples/ inside the package. A checkout has them at its top.
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent.parent

SHIPPED_MODEL = _ROOT / "models" / "skylocator.onnx"
PERCIVAL = _ROOT / "models" / "percival.onnx"
EXAMPLE = _ROOT / "examples" / "GW170814.xml.gz"
EXAMPLE_JSON = _ROOT / "examples" / "GW170814.json"
EXAMPLE_XML = _ROOT / "examples" / "GW170814.short.xml"


def read_model(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
