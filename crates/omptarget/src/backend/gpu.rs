//! Choosing and loading a library's image for an AMD GPU.

use std::borrow::Cow;
use std::sync::Arc;

use omprtl_amdgpu::image::CodeObject;
use omprtl_amdgpu::image::container::FileKind;
use omprtl_amdgpu::{Device, OpenMpEnvironment};

use crate::abi::EntryKind;
use crate::failure::{Error, Result, fail};
use crate::library::Library;
use crate::printf::{self, Ring};

/// The image that suits the device best.
pub fn choose_image<'a>(library: &'a Library, device: &Device, unified: bool) -> Result<&'a [u8]> {
    let (mut best, mut refusals) = (None, Vec::new());
    for image in library
        .images()
        .filter(|image| image.kind == FileKind::CodeObject)
    {
        let target = match CodeObject::parse(image.bytes) {
            Ok(object) => object.target_id(),
            Err(error) => {
                refusals.push((None, error.to_string()));
                continue;
            }
        };
        if let Err(mismatch) = target.fits(device.isas()) {
            refusals.push((Some(target), mismatch.to_string()));
            continue;
        }
        let rank = target.specificity();
        if best.is_none_or(|(best, _)| rank > best) {
            best = Some((rank, image.bytes));
        }
    }
    if let Some((_, bytes)) = best {
        if unified {
            device.check_unified_memory()?;
        }
        return Ok(bytes);
    }
    let processor = device.target_id().processor();
    let targets = || refusals.iter().filter_map(|(target, _)| target.as_ref());
    let closest = refusals
        .iter()
        .find(|(target, _)| target.as_ref().is_none_or(|id| id.processor() == processor));
    match (closest, &refusals[..]) {
        (Some((_, reason)), _) | (None, [(_, reason)]) => Err(Error::new(reason)),
        (None, []) => {
            fail!("it has no image for an AMD GPU; rebuild with --offload-arch={processor}")
        }
        (None, _) => fail!(
            "its images are for {}, but the device is {}; rebuild with --offload-arch={processor}",
            targets()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", "),
            device.target_id()
        ),
    }
}

pub struct Module {
    pub code: omprtl_amdgpu::Program,
    pub ring: Option<Arc<Ring>>,
}

impl Module {
    pub fn load(device: &'static Device, library: &Library, unified: bool) -> Result<Self> {
        let bytes = choose_image(library, device, unified)?;
        // A module outlives `dlclose`, so it can borrow only from the executable.
        let image = if library.is_permanent {
            // SAFETY: the executable is mapped for ever.
            Cow::Borrowed(unsafe { &*std::ptr::from_ref(bytes) })
        } else {
            Cow::Owned(bytes.to_vec())
        };
        let code = omprtl_amdgpu::Program::from(device.load(image)?);
        let prints = code.code_object().symbol(printf::RING_SYMBOL).is_some();
        let ring = prints
            .then(|| Ring::attach(&code).map(Arc::new))
            .transpose()?;
        Ok(Self { code, ring })
    }

    pub fn start(&self, library: &Library, device_number: u32, device_count: u32) -> Result {
        let indirect = library
            .entries()
            .filter(|entry| entry.kind == EntryKind::IndirectFunction);
        let functions: Vec<_> = indirect
            .filter_map(|entry| Some((entry.address as u64, entry.name().to_str().ok()?)))
            .collect();
        let environment = OpenMpEnvironment {
            device_number,
            device_count,
            indirect_functions: &functions,
        };
        self.printing(self.code.start_openmp(&environment))
    }

    pub fn finish(&self) -> Result {
        self.printing(self.code.finish_openmp())
    }

    fn printing(&self, outcome: omprtl_amdgpu::Result<()>) -> Result {
        if let Some(ring) = &self.ring {
            ring.drain();
        }
        Ok(outcome?)
    }
}
