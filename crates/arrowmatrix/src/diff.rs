//! Comparing two matrices.
