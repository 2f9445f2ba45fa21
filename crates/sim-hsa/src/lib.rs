//! An HSA runtime library whose GPUs are simulated.
