"""Writers. A result becomes a file or a summary."""
