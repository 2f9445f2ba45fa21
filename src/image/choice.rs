//! Which of a program's images a GPU runs.

use super::container::{FileKind, identify};
use super::{CodeObject, TargetId};
use crate::{Error, ErrorKind, Result, error};

/// The position of the target that best suits a GPU with these ISAs: one for its processor before
/// a generic one, one that states its features before one that runs either way, and else the first.
pub fn best_target<'a>(
    targets: impl IntoIterator<Item = &'a TargetId>,
    isas: &[TargetId],
) -> Option<usize> {
    let fitting = targets
        .into_iter()
        .enumerate()
        .filter(|(_, target)| target.fits(isas).is_ok());
    let (position, _) =
        fitting.min_by_key(|(_, target)| std::cmp::Reverse(target.specificity()))?;
    Some(position)
}

/// The image that best suits a GPU with these ISAs, its own first. The error says how to get one.
/// It is [`ErrorKind::NotFound`] if no image is meant for an AMD GPU at all.
pub fn choose<'a>(
    images: impl IntoIterator<Item = &'a [u8]>,
    isas: &[TargetId],
) -> Result<&'a [u8]> {
    let (mut readable, mut targets) = (Vec::new(), Vec::new());
    let (mut unreadable, mut others) = (None, Vec::new());
    for image in images {
        match identify(image) {
            FileKind::CodeObject => match CodeObject::parse(image) {
                Ok(object) => {
                    readable.push(image);
                    targets.push(object.target_id());
                }
                Err(cause) => unreadable = unreadable.or(Some(cause)),
            },
            kind => others.push(kind),
        }
    }
    match (best_target(&targets, isas), unreadable) {
        (Some(position), _) => Ok(readable[position]),
        (None, Some(cause)) => Err(cause.into()),
        (None, None) if targets.is_empty() => Err(no_code_object(&others, isas)),
        (None, None) => Err(none_fits(&targets, isas)),
    }
}

fn processor(isas: &[TargetId]) -> &str {
    isas.first().map_or("gfx...", TargetId::processor)
}

fn none_fits(targets: &[TargetId], isas: &[TargetId]) -> Error {
    let processor = processor(isas);
    let closest = match targets {
        [only] => Some(only),
        _ => targets.iter().find(|id| id.processor() == processor),
    };
    if let Some(Err(mismatch)) = closest.map(|target| target.fits(isas)) {
        return Error::new(ErrorKind::Incompatible, mismatch);
    }
    let names: Vec<_> = targets.iter().map(ToString::to_string).collect();
    error!(
        Incompatible,
        "its images are for {}, but the device is {}; rebuild with --offload-arch={processor}",
        names.join(", "),
        isas.first().map_or_else(String::new, ToString::to_string)
    )
}

fn no_code_object(kinds: &[FileKind], isas: &[TargetId]) -> Error {
    if kinds.contains(&FileKind::Bitcode) {
        return error!(
            Incompatible,
            "its image is LLVM bitcode, which needs a JIT compiler; rebuild without -fopenmp-target-jit"
        );
    }
    let has = match kinds.iter().find(|&&kind| kind != FileKind::X86_64Elf) {
        Some(kind) => format!("its image is {kind}, not an AMDGPU code object"),
        None => "it has no image for an AMD GPU".to_owned(),
    };
    error!(
        NotFound,
        "{has}; rebuild with --offload-arch={}",
        processor(isas)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_target_wins_and_then_the_first() {
        let parse = |list: &str| -> Vec<TargetId> {
            list.split(' ').map(|id| id.parse().unwrap()).collect()
        };
        let isas = parse("gfx906:sramecc+:xnack- gfx9-generic:xnack-");
        let best = |list| best_target(&parse(list), &isas);
        assert_eq!(
            best("gfx9-generic gfx906 gfx906:xnack- gfx906:xnack+"),
            Some(2)
        );
        assert_eq!(best("gfx90a gfx906 gfx906"), Some(1));
        assert_eq!(best("gfx90a gfx9-generic"), Some(1));
        assert_eq!(best("gfx90a gfx906:xnack+"), None);
    }
}
