//! Decodes and executes AMDGCN machine code.
