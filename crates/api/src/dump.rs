//! `tokenroof dump`.
