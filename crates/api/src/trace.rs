//! `tokenroof trace`.
