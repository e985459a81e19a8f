//! `tokenroof compare`.
