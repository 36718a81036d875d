"""Formulas traced once, emitted as C or LLVM IR, compiled and cached."""
