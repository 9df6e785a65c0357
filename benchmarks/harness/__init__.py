"""What the benchmarks and the tests share: seeded events, trigger files, and a server on a loopback port."""
