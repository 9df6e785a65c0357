"""Tools for compiled loops, with no physics in them."""
