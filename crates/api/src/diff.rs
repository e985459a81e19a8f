//! `tokenroof diff`.
