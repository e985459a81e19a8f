//! `--backend cuda` where it cannot run. The bench crate tests the back end itself.

use std::process::Command;

/// The status and the errors. Any real GPU is hidden.
fn bench(backend: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_tokenroof"))
        .args(["bench", "cos", "--backend", backend])
        .env("CUDA_VISIBLE_DEVICES", "-1")
        .output()
        .unwrap();
    assert!(output.stdout.is_empty());
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn without_a_gpu_it_names_the_driver() {
    for backend in ["cuda", "cuda:1"] {
        let (status, errors) = bench(backend);
        assert_eq!(status, Some(1), "{errors}");
        assert!(errors.contains("the NVIDIA driver"), "{errors}");
    }
}

#[test]
fn a_misspelt_name_is_a_wrong_call() {
    for (backend, advice) in [
        ("cdua", "did you mean `cuda`?"),
        ("cuda:one", "as in cuda:0"),
    ] {
        let (status, errors) = bench(backend);
        assert_eq!(status, Some(2), "{errors}");
        assert!(errors.contains(advice), "{errors}");
    }
}
