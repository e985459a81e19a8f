fn main() -> std::process::ExitCode {
    tokenroof::programs::llama_gguf_dump(std::env::args_os())
}
