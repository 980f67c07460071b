"""A graph as text, for people to read."""

from collections.abc import Sequence

from glueball.graph.node import Entry, post_order


def describe(heads: Sequence[Entry]) -> str:
    lines = ["Symbol Outputs:", *(f"\toutput[{at}]={node.name}({index})" for at, (node, index) in enumerate(heads))]
    for node in post_order(heads):
        if node.operator is None:
            lines.append(f"Variable:{node.name}")
            continue
        lines += ["-" * 20, f"Op:{node.operator.name}, Name={node.name}", "Inputs:"]
        lines += [f"\targ[{at}]={source.name}({index})" for at, (source, index) in enumerate(node.inputs)]
        if node.attrs:
            lines += ["Attrs:", *(f"\t{key}={text}" for key, text in sorted(node.attrs.items()))]
    return "\n".join(lines) + "\n"
