"""What the installed CuPy says that its functions take."""

import inspect
import re


def signature_of(function):
    """Cython's functions and classes state theirs in the first line of the docstring, with C's types."""
    stated = re.match(r"\s*[\w.]+\((.*)\)", function.__doc__ or "")
    if inspect.isfunction(function) or not stated:
        return inspect.signature(function)
    parts = [part.strip().partition("=") for part in stated[1].split(",") if part.strip()]
    names = [re.sub(r":.*", "", name).split()[-1] + "=None" * bool(equals) for name, equals, _ in parts]
    return inspect.signature(eval(f"lambda {', '.join(names)}: None"))
