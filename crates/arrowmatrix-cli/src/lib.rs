//! The `amx` command, as a library so that the Python package can install it too.

mod long;
mod summaries;

/// Runs `amx` with these arguments, the program's name first, and returns its exit code.
pub fn run(_args: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    2
}
