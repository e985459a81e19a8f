//! The operators and back ends of ggml's that tokenroof treats specially.

/// Whether the back end of this name works in the host's memory.
pub fn is_cpu_backend(name: &str) -> bool {
    matches!(name, "CPU" | "BLAS")
}

/// Whether a buffer type of this name holds weights in a layout of the CPU's own.
pub fn is_repacking_buffer(name: &str) -> bool {
    matches!(name, "CPU_REPACK" | "CPU_AARCH64" | "CPU_KLEIDIAI" | "AMX")
}

/// Whether the back end of this name turns weights into floats before it multiplies them.
pub fn is_blas_backend(name: &str) -> bool {
    name == "BLAS"
}

/// Traces store names, since ggml gains operators with every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    MulMat,
    /// A product with the experts that a router chose.
    MulMatId,
    /// Adds those experts' biases.
    AddId,
    GetRows,
    SetRows,
    Copy,
    Contiguous,
    /// Lays a convolution's input out for a product.
    Im2Col,
    Rope,
    SoftMax,
    FlashAttention,
    /// Any that moves no data.
    View,
    Other,
}

impl Operator {
    /// From ggml's name, such as `MUL_MAT`.
    pub fn named(name: &str) -> Self {
        match name {
            "MUL_MAT" => Self::MulMat,
            "MUL_MAT_ID" => Self::MulMatId,
            "ADD_ID" => Self::AddId,
            "GET_ROWS" => Self::GetRows,
            "SET_ROWS" => Self::SetRows,
            "CPY" => Self::Copy,
            "CONT" => Self::Contiguous,
            "IM2COL" | "IM2COL_3D" => Self::Im2Col,
            "ROPE" => Self::Rope,
            "SOFT_MAX" => Self::SoftMax,
            "FLASH_ATTN_EXT" => Self::FlashAttention,
            "NONE" | "VIEW" | "RESHAPE" | "PERMUTE" | "TRANSPOSE" => Self::View,
            _ => Self::Other,
        }
    }

    pub fn is_product(self) -> bool {
        matches!(self, Self::MulMat | Self::MulMatId)
    }

    pub fn picks_experts(self) -> bool {
        matches!(self, Self::MulMatId | Self::AddId)
    }
}
