//! The limits that the specification states. Input past one is refused before it is read.

/// The most dimensions of a matrix.
pub const MAX_DIMS: usize = 16;

/// The most cells of one table.
pub const MAX_CELLS: u64 = 1 << 44;

/// The most tables of one matrix.
pub const MAX_TABLES: usize = 65_536;

/// The most bytes of a file's footer, and of its lookups once decompressed.
pub const MAX_METADATA_BYTES: usize = 128 << 20;

/// The most lookups of one matrix.
pub const MAX_LOOKUPS: usize = 4_096;
