//! `tokenroof devices`.
