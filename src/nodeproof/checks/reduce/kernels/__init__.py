"""The loops around the formulas, in C and in LLVM IR."""
