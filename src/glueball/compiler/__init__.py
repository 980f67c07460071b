"""From a primitive graph to a plan: simplify, library calls, layouts, fusion, memory."""
