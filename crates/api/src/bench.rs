//! `tokenroof bench`.
