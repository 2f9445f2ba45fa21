//! The arithmetic of a launch: its grid, the limits on that, and its argument block.

mod arguments;
mod limits;

pub(crate) use arguments::{ArgumentLayout, Layouts};
pub(crate) use limits::GroupLimits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// 1 to 3. Sizes in the other dimensions are 1.
    pub dimensions: u16,
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub dynamic_lds_bytes: u32,
}
