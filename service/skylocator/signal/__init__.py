"""An event made ready for a likelihood: checked, on one time grid, with its sensitivities."""
