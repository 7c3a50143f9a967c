"""Generated images and clicks, for the demo, the tests and the benchmarks."""
