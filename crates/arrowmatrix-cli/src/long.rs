//! The options of `amx convert` for long tables.

/// Flattened into the arguments of `amx convert`.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    /// What the arguments ask for.
    pub fn options(&self) -> arrowmatrix::Result<arrowmatrix_convert::long::Options> {
        Ok(Default::default())
    }
}
