"""The formats by name. Importing this loads no exporter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulewood.runtime.errors import ParameterError, import_extra, suggestion

if TYPE_CHECKING:
    from rulewood.models.model import Model

FORMATS = ("sql", "onnx", "pmml", "python")


def export(model: "Model", to: str, **options: Any) -> Any:
    """The contents of the file: bytes for ONNX, and otherwise text. Only SQL has options."""
    if to not in FORMATS:
        raise ParameterError(f"There is no format {to!r}. {suggestion(to, FORMATS)}")
    if to == "onnx":
        import_extra("onnx", "onnx")
    return getattr(import_module(f"rulewood.export.{to}"), f"to_{to}")(model, **options)
