fn main() -> std::process::ExitCode {
    tokenroof::programs::tokenroof(std::env::args_os())
}
