//! Target IDs, such as `gfx90a:sramecc+:xnack-`.

use std::fmt;

use amdgcn::isa::Target;

use super::{MODELS, Model, names};

/// A processor and its features. A feature that is `None` is absent, or in a code object either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId {
    pub processor: &'static str,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl TargetId {
    /// Reads one entry of `OMPRTL_SIM_DEVICES`. `xnack` applies unless the entry says otherwise.
    pub fn parse(text: &str, xnack: bool) -> Result<(&'static Model, Self), String> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let Some(model) = MODELS.iter().find(|model| model.name() == name) else {
            let known = names().join(", ");
            return Err(format!("{name:?} is not simulated; choose from {known}"));
        };
        let mut id = Self {
            processor: model.target.name,
            sramecc: model.target.set.has_features.then_some(true),
            xnack: model.target.set.has_features.then_some(xnack),
        };
        for part in parts {
            let feature = match part {
                "xnack+" | "xnack-" => &mut id.xnack,
                "sramecc+" | "sramecc-" => &mut id.sramecc,
                _ => {
                    return Err(format!(
                        "{part:?} is none of xnack+, xnack-, sramecc+, sramecc-"
                    ));
                }
            };
            *feature
                .as_mut()
                .ok_or(format!("{name} has no feature {part:?}"))? = part.ends_with('+');
        }
        Ok((model, id))
    }

    /// Reads a code object's `e_flags`, if its processor is one that some model runs.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        let (processor, _) = Target::ALL
            .iter()
            .flat_map(|target| {
                [
                    Some((target.name, target.machine)),
                    target
                        .generic
                        .map(|generic| (generic.name, generic.machine)),
                ]
            })
            .flatten()
            .find(|&(_, machine)| machine == flags as u8)?;
        let feature = |field: u32| (field & 2 != 0).then_some(field & 1 != 0);
        Some(Self {
            processor,
            sramecc: feature(flags >> 10),
            xnack: feature(flags >> 8),
        })
    }

    /// Whether code built for `self` runs on an agent with this instruction set.
    pub fn runs_on(self, agent: Self) -> bool {
        self.processor == agent.processor
            && (self.sramecc.is_none() || self.sramecc == agent.sramecc)
            && (self.xnack.is_none() || self.xnack == agent.xnack)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor)?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = feature {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}
