//! `tokenroof report`.
