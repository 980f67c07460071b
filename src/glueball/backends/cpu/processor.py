"""What holds for every processor that the CPU back end is tuned for."""

CACHE_LINE = 64  # bytes; arrays and scratch regions start on one
