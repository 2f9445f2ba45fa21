//! Runs of bytes at regular distances: an array section, or a rectangle.

use omprtl_amdgpu::source::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub count: usize,
    pub host_stride: usize,
    pub device_stride: usize,
}

/// Runs of equal width at regular distances, within one device allocation.
#[derive(Clone, Debug)]
pub struct Strided {
    pub host: usize,
    pub device: u64,
    pub width: usize,
    /// Outermost first.
    pub dimensions: Vec<Dimension>,
    pub name: Name,
}

impl Strided {
    /// Makes the runs as wide as they can be. `None` means that there is nothing to copy.
    pub fn new(
        host: usize,
        device: u64,
        mut width: usize,
        all: impl Iterator<Item = Dimension>,
    ) -> Option<Self> {
        let mut dimensions: Vec<_> = all.filter(|dimension| dimension.count != 1).collect();
        if width == 0 || dimensions.iter().any(|dimension| dimension.count == 0) {
            return None;
        }
        while let Some(inner) =
            dimensions.pop_if(|inner| inner.host_stride == width && inner.device_stride == width)
        {
            width = width.saturating_mul(inner.count);
        }
        Some(Self {
            host,
            device,
            width,
            dimensions,
            name: Name::NONE,
        })
    }

    /// The same runs, with the two sides exchanged.
    pub fn reversed(mut self) -> Self {
        (self.host, self.device) = (self.device as usize, self.host as u64);
        for dimension in &mut self.dimensions {
            std::mem::swap(&mut dimension.host_stride, &mut dimension.device_stride);
        }
        self
    }

    /// The bytes from the start of the first run to the end of the last, on the host.
    pub fn host_extent(&self) -> usize {
        let reaches = self
            .dimensions
            .iter()
            .map(|d| (d.count - 1).saturating_mul(d.host_stride));
        reaches.fold(self.width, usize::saturating_add)
    }

    /// The host and device address of each run.
    pub fn starts(&self) -> impl Iterator<Item = (usize, u64)> {
        let mut indices = vec![0; self.dimensions.len()];
        std::iter::successors(
            Some((self.host, self.device)),
            move |&(mut host, mut device)| {
                for (index, dimension) in indices.iter_mut().zip(&self.dimensions).rev() {
                    *index += 1;
                    if *index < dimension.count {
                        return Some((
                            host + dimension.host_stride,
                            device + dimension.device_stride as u64,
                        ));
                    }
                    *index = 0;
                    host -= (dimension.count - 1) * dimension.host_stride;
                    device -= ((dimension.count - 1) * dimension.device_stride) as u64;
                }
                None
            },
        )
    }
}
