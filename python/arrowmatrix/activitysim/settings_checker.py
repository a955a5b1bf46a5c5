"""ActivitySim looks for this module in every extension, and warns if it is absent."""

EXTENSION_CHECKER_SETTINGS: dict[str, object] = {}
