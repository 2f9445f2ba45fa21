//! The fields of AQL packets.

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Packet(pub [u64; 8]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dispatch,
    BarrierAnd,
    BarrierOr,
}

const TYPE_INVALID: u8 = 1;
pub const SCOPE_SYSTEM: u16 = 2;

impl Packet {
    pub const EMPTY: Self = Self([TYPE_INVALID as u64, 0, 0, 0, 0, 0, 0, 0]);

    #[inline]
    pub fn header(&self) -> u16 {
        self.0[0] as u16
    }

    #[inline]
    pub fn is_written(header: u16) -> bool {
        header as u8 != TYPE_INVALID
    }

    /// `None` for a type that a GPU's queue does not take.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        match self.header() as u8 {
            2 => Some(Kind::Dispatch),
            3 => Some(Kind::BarrierAnd),
            5 => Some(Kind::BarrierOr),
            _ => None,
        }
    }

    pub fn has_barrier_bit(&self) -> bool {
        self.header() & 1 << 8 != 0
    }

    pub fn acquire_scope(&self) -> u16 {
        self.header() >> 9 & 3
    }

    pub fn release_scope(&self) -> u16 {
        self.header() >> 11 & 3
    }

    /// Whether a field that must be 0 is not.
    fn uses_reserved_bits(&self) -> bool {
        let in_body = match self.kind() {
            Some(Kind::Dispatch) => {
                (self.0[0] >> 18) as u16 & 0x3fff != 0 || (self.0[1] >> 16) as u16 != 0
            }
            _ => self.0[0] >> 16 != 0,
        };
        in_body
            || self.header() >> 13 != 0
            || self.acquire_scope() == 3
            || self.release_scope() == 3
    }

    pub fn dimensions(&self) -> usize {
        (self.0[0] >> 16 & 3) as usize
    }

    pub fn workgroup_size(&self) -> [u16; 3] {
        [
            (self.0[0] >> 32) as u16,
            (self.0[0] >> 48) as u16,
            self.0[1] as u16,
        ]
    }

    pub fn grid_size(&self) -> [u32; 3] {
        [
            (self.0[1] >> 32) as u32,
            self.0[2] as u32,
            (self.0[2] >> 32) as u32,
        ]
    }

    pub fn private_segment_size(&self) -> u32 {
        self.0[3] as u32
    }

    pub fn group_segment_size(&self) -> u32 {
        (self.0[3] >> 32) as u32
    }

    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    pub fn kernarg_address(&self) -> u64 {
        self.0[5]
    }

    /// The handles of the signals that a barrier packet waits for.
    #[inline]
    pub fn dependencies(&self) -> impl Iterator<Item = u64> {
        let handles = if self.kind() == Some(Kind::Dispatch) {
            &[]
        } else {
            &self.0[1..6]
        };
        handles.iter().copied().filter(|&handle| handle != 0)
    }

    #[inline]
    pub fn completion(&self) -> Option<u64> {
        Some(self.0[7]).filter(|&handle| handle != 0)
    }

    /// The packet's kind, or why a GPU would refuse it.
    pub fn validate(&self) -> Result<Kind, String> {
        let header = self.header();
        let kind = self
            .kind()
            .ok_or_else(|| format!("its type is {}", header as u8))?;
        if self.uses_reserved_bits() {
            return Err(format!(
                "a reserved field or fence scope is set (header {header:#06x})"
            ));
        }
        if kind == Kind::BarrierOr && self.dependencies().next().is_none() {
            return Err("a barrier-OR packet without dependencies never completes".to_owned());
        }
        Ok(kind)
    }

    /// Whether the packet may start, given which of its dependencies are met.
    #[inline]
    pub fn is_released_by(&self, mut met: impl Iterator<Item = bool>) -> bool {
        match self.kind() {
            Some(Kind::BarrierOr) => met.any(|met| met),
            _ => met.all(|met| met),
        }
    }

    /// Nothing starts until a barrier packet before it has completed.
    pub fn holds_back_later(&self) -> bool {
        self.kind() != Some(Kind::Dispatch)
    }
}
