"""An event as a pipeline reports it, and the detectors that saw it."""
