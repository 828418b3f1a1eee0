"""What the tests and the benchmarks share: plain forms, tiny models, made-up data and launching."""
