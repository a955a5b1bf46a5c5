//! The `amx` command.

fn main() -> std::process::ExitCode {
    arrowmatrix_cli::run(std::env::args_os()).into()
}
