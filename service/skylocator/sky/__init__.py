"""HEALPix pixels, the adaptive mesh and the maps that it gives."""
