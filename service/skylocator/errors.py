"""Failures that are the caller's to fix. Each message names the cause."""


class InputError(ValueError):
    """Input that was understood but cannot be localized."""


class UnreadableError(InputError):
    """Input that is not well-formed JSON, XML or gzip."""


class TooLargeError(InputError):
    """Input past a size limit."""


class ModelError(RuntimeError):
    """A model file or an execution provider that cannot be used."""
