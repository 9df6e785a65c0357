"""One module for each way to make a map. Each gives a `Localization`."""
