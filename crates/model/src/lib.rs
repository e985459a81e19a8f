//! Reads the tensor table of a model file and says what each tensor is.
