//! The `gridloom` command.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().unwrap_or_default();
    gridloom_cli::main(std::env::args_os(), program.parent().unwrap_or(&program)).into()
}
