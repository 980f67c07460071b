"""The machinery that turns operator records into the functions of `nd`, `sym`, `np` and `npx`."""
