"""Renders the loop IR as LLVM IR with explicit vectors, and turns that into machine code."""
