"""Tools for looking into a running program: the profiler's workings, the inspector and the search for NaN."""
