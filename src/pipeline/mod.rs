//! Running passes: the registry, the levels, threads and statistics.
