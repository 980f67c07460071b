"""Where a program's time and memory go: a trace for Chrome or Perfetto, and tables. See docs/profiling.md."""

from mxnet.profiler._control import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_kvstore_handle,
    set_state,
)
from mxnet.profiler._marks import Counter, Domain, Event, Frame, Marker, Task, scope
