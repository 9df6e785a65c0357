"""Readers. Every input format becomes an `Event`."""
