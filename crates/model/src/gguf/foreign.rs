//! Names what a file is when it is not a model.

use crate::diagnostic::{ErrorKind, Fault};

/// Explains a file that begins with `start` and is neither GGUF nor safetensors.
pub(super) fn not_a_model(start: &[u8]) -> Fault {
    let text = encoding_rs::UTF_8.decode(start).0;
    let text = text.trim_ascii_start().to_ascii_lowercase();
    let old = |format: &str| {
        format!(
            "this is the older {format} format, not GGUF; get a GGUF build of the model, or \
             convert a LLaMA model with llama.cpp's convert_llama_ggml_to_gguf.py"
        )
    };
    let convert = |kind: &str| {
        format!(
            "this is {kind}, not GGUF; convert the model with llama.cpp's convert_hf_to_gguf.py"
        )
    };
    let message = match start {
        [] => "the file is empty; download it again".into(),
        [b'l', b'm', b'g', b'g', ..] => old("GGML") + " (whisper.cpp still uses this format)",
        [b'f', b'm', b'g', b'g', ..] => old("GGMF"),
        [b't', b'j', b'g', b'g', ..] => old("GGJT"),
        [b'a', b'l', b'g', b'g', ..] => "this is the older GGLA adapter format, not GGUF; convert \
            the original with llama.cpp's convert_lora_to_gguf.py"
            .into(),
        [b'P', b'K', 3, 4, ..] => convert("a zip archive, perhaps a PyTorch checkpoint"),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "this is a compressed file, not GGUF; decompress it first".into()
        }
        _ if start.starts_with(b"TOKROOF\0") => {
            "this is a trace, not a model; read it with `tokenroof report` or `tokenroof export`"
                .into()
        }
        _ if text.starts_with("version https://git-lfs") => {
            "this is a Git LFS pointer, not the model; run `git lfs pull` to fetch the model".into()
        }
        _ if text.starts_with('<') && is_text(start) => "this is a web page (HTML or XML), not \
            the model; download it again from a direct link (on Hugging Face, /resolve/ in place \
            of /blob/), signed in if the model is gated"
            .into(),
        _ if start.iter().all(|&byte| byte == 0) => {
            "the file starts with zeros, as an unfinished download does; let it finish".into()
        }
        _ if is_text(start) => format!(
            "this is text, not GGUF, perhaps a server's error message; it starts \"{}\"; check \
             the path, or download the model again",
            start[..start.len().min(60)].escape_ascii()
        ),
        _ => format!(
            "this is not a GGUF file, nor safetensors: it starts \"{}\"; if it is one piece of a file (such as \
             .part2of2), join the pieces with `cat` first",
            start[..start.len().min(4)].escape_ascii()
        ),
    };
    Fault::new(ErrorKind::NotAModel, message)
}

fn is_text(bytes: &[u8]) -> bool {
    let is_invalid = str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some());
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    // The last character may be cut short, which is no error of a length.
    !is_invalid && !bytes.iter().any(is_control)
}
