"""Masses and spins from one template's SNR series."""
