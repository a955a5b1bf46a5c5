//! The commands that summarise a matrix.

/// Flattened into the top-level commands.
#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    /// Runs the command, and prints its result.
    pub fn run(
        self,
        _out: &mut dyn std::io::Write,
        _progress: &arrowmatrix::Progress,
    ) -> arrowmatrix::Result<()> {
        match self {}
    }
}
