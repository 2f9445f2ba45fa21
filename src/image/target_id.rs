//! Target IDs, such as `gfx90a:sramecc+:xnack-`, and whether an image fits a device.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::processor::Processor;
use crate::settings;

/// The setting of xnack or sramecc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// Not stated: an image runs either way, and a device lacks the feature.
    Any,
    Off,
    On,
}

impl Feature {
    fn from_elf_field(field: u32) -> Self {
        match field & 3 {
            2 => Self::Off,
            3 => Self::On,
            _ => Self::Any,
        }
    }
}

/// A processor with its feature settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TargetId {
    processor: Cow<'static, str>,
    pub sramecc: Feature,
    pub xnack: Feature,
}

impl TargetId {
    /// The target in a code object's `e_flags`, if we know its processor.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        let name = Processor::with_machine(flags as u8)?.name;
        Some(Self::with_flags(Cow::Borrowed(name), flags))
    }

    pub(super) fn unknown(flags: u32) -> Self {
        Self::with_flags(format!("unknown-{:#04x}", flags as u8).into(), flags)
    }

    fn with_flags(processor: Cow<'static, str>, flags: u32) -> Self {
        Self {
            processor,
            sramecc: Feature::from_elf_field(flags >> 10),
            xnack: Feature::from_elf_field(flags >> 8),
        }
    }

    /// Such as `gfx90a` or `gfx11-generic`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Whether the processor stands for a family.
    pub fn is_generic(&self) -> bool {
        self.processor.ends_with("-generic")
    }

    fn features(&self) -> [(&'static str, Feature); 2] {
        [("sramecc", self.sramecc), ("xnack", self.xnack)]
    }

    /// The first feature that this image demands and `isa` sets otherwise.
    fn conflict(&self, isa: &Self) -> Option<(&'static str, Feature, Feature)> {
        std::iter::zip(self.features(), isa.features())
            .map(|((name, wanted), (_, actual))| (name, wanted, actual))
            .find(|&(_, wanted, actual)| wanted != Feature::Any && wanted != actual)
    }

    /// Of the images that fit a device, the greatest suits it best: one for its processor before
    /// a generic one, and one that states its features before one that runs either way.
    pub fn specificity(&self) -> [bool; 3] {
        [
            !self.is_generic(),
            self.xnack != Feature::Any,
            self.sramecc != Feature::Any,
        ]
    }

    /// Whether an image for this target runs on a device that lists these ISAs, its own first.
    pub fn fits(&self, device_isas: &[TargetId]) -> Result<(), Mismatch> {
        if device_isas
            .iter()
            .any(|isa| isa.processor == self.processor && self.conflict(isa).is_none())
        {
            return Ok(());
        }
        Err(Mismatch {
            image: self.clone(),
            device_isas: device_isas.to_vec(),
        })
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features()
            .iter()
            .try_for_each(|(name, setting)| match setting {
                Feature::Any => Ok(()),
                Feature::Off => write!(f, ":{name}-"),
                Feature::On => write!(f, ":{name}+"),
            })
    }
}

impl FromStr for TargetId {
    type Err = InvalidTargetId;

    /// Takes a target ID or an HSA ISA name, in any case and with spaces around its parts.
    /// Processors newer than this library are accepted by their form.
    fn from_str(text: &str) -> Result<Self, InvalidTargetId> {
        let invalid = |problem| InvalidTargetId {
            text: text.to_owned(),
            problem,
        };
        let lowercase = text.trim().to_ascii_lowercase();
        let id = lowercase
            .strip_prefix("amdgcn-amd-amdhsa-")
            .map_or(&*lowercase, |id| id.trim_start_matches('-'));
        let mut parts = id.split(':').map(str::trim);
        let processor = parts.next().unwrap_or_default();
        if !is_processor_name(processor) {
            return Err(invalid(
                "it must start with a processor, such as gfx90a or gfx11-generic",
            ));
        }
        let mut target = Self::with_flags(processor.to_owned().into(), 0);
        for part in parts {
            let (feature, setting) = match part {
                "sramecc+" => (&mut target.sramecc, Feature::On),
                "sramecc-" => (&mut target.sramecc, Feature::Off),
                "xnack+" => (&mut target.xnack, Feature::On),
                "xnack-" => (&mut target.xnack, Feature::Off),
                _ => {
                    return Err(invalid(
                        "the features are xnack+, xnack-, sramecc+ and sramecc-",
                    ));
                }
            };
            if ![Feature::Any, setting].contains(feature) {
                return Err(invalid("a feature is both on and off"));
            }
            *feature = setting;
        }
        Ok(target)
    }
}

fn is_processor_name(name: &str) -> bool {
    let Some(number) = name
        .strip_prefix("gfx")
        .filter(|number| number.starts_with(|c: char| c.is_ascii_digit()))
    else {
        return false;
    };
    match number.strip_suffix("-generic") {
        Some(family) => family.split('-').all(|part| part.parse::<u8>().is_ok()),
        None => {
            matches!(number.len(), 3 | 4) && number.bytes().all(|byte| byte.is_ascii_hexdigit())
        }
    }
}

/// Text that is not a target ID.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{text}' is not a target ID: {problem}")]
pub struct InvalidTargetId {
    text: String,
    problem: &'static str,
}

/// Why an image does not fit a device. Its text also says what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub image: TargetId,
    pub device_isas: Vec<TargetId>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { image, device_isas } = self;
        let Some(device) = device_isas.first() else {
            return write!(f, "the image is for {image}, but the device lists no ISA");
        };
        write!(f, "the image is for {image}, but the device is {device}")?;
        let same_processor = device_isas
            .iter()
            .find(|isa| isa.processor == image.processor);
        let mut remedy = String::new();
        match same_processor.and_then(|isa| image.conflict(isa)) {
            Some((feature, _, Feature::Any)) => write!(f, ", which has no {feature}")?,
            Some((feature, _, actual)) => {
                write!(
                    f,
                    ", with {feature} {}",
                    if actual == Feature::On { "on" } else { "off" }
                )?;
                let wanted = if actual == Feature::On { "0" } else { "1" };
                // If it is set already, the driver has refused it.
                if feature == "xnack" && settings::text("HSA_XNACK").as_deref() != Some(wanted) {
                    remedy = format!("run with HSA_XNACK={wanted}, or ");
                }
            }
            None if image.is_generic() => write!(
                f,
                ", for which this HSA runtime does not list {}",
                image.processor
            )?,
            None => {}
        }
        write!(
            f,
            "; {remedy}rebuild with --offload-arch={}",
            device.processor
        )
    }
}

impl std::error::Error for Mismatch {}
