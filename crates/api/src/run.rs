//! `tokenroof run`.
