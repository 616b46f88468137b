//! The `gridloom` command.

fn main() -> std::process::ExitCode {
    gridloom_cli::main(std::env::args_os()).into()
}
