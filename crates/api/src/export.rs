//! `tokenroof export`.
