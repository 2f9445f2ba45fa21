//! Whether a program's images load on the GPUs, and its libraries on the host.

use std::path::Path;

use anyhow::Result;
use omprtl_amdgpu::Device;
use omprtl_amdgpu::image::TargetId;
use omprtl_amdgpu::image::container::{FileKind, identify};

use super::{Findings, Level};
use crate::output::joined;
use crate::{images, install, program};

pub fn check(path: &Path, devices: &'static [Device], findings: &mut Findings) -> Result<()> {
    let dependencies = program::dependencies(path);
    for missing in dependencies.iter().filter(|library| library.path.is_none()) {
        let name = &missing.name;
        if install::directory("runtime").is_ok_and(|ours| ours.join(name).exists()) {
            findings.add(
                Level::Note,
                format_args!("{name} is not found; `omprtl run` supplies it"),
            );
        } else {
            findings.add(
                Level::Problem,
                format_args!(
                    "{name} is not found\nInstall it, or add its directory to LD_LIBRARY_PATH."
                ),
            );
        }
    }
    let mut offloads = check_file(path, devices, findings)?;
    for library in program::offloading_libraries(&dependencies) {
        offloads |= check_file(library, devices, findings)?;
    }
    if !offloads {
        let kind = identify(&images::map(path)?);
        let processor = devices
            .first()
            .map_or("gfx90a", |device| device.target_id().processor());
        findings.add(
            Level::Problem,
            format_args!("{} is {kind} without AMDGPU code\nBuild it with clang -fopenmp --offload-arch={processor}.", path.display()),
        );
    }
    Ok(())
}

/// Tells whether the file has AMDGPU images at all.
fn check_file(path: &Path, devices: &'static [Device], findings: &mut Findings) -> Result<bool> {
    let bytes = images::map(path)?;
    let mut targets = Vec::new();
    // For each device, the outcome of loading the first image that was built for it.
    let mut outcomes = vec![None; devices.len()];
    images::for_each(&bytes, &mut |image| {
        let Some(target) = image.target_id() else {
            return Ok(());
        };
        for (device, outcome) in devices.iter().zip(&mut outcomes) {
            if outcome.is_none() && target.fits(device.isas()).is_ok() {
                *outcome = Some(load(device, image.bytes));
            }
        }
        targets.extend((!targets.contains(&target)).then_some(target));
        Ok(())
    })?;
    if targets.is_empty() {
        return Ok(false);
    }
    let name = path.display();
    findings.add(
        Level::Fine,
        format_args!("{name} is built for {}", joined(&targets, ", ")),
    );

    let needs_unified_memory = program::requires_unified_memory(&bytes);
    let verdict = |(device, outcome): (&Device, Option<Result<(), String>>)| {
        if needs_unified_memory {
            device
                .check_unified_memory()
                .map_err(|error| error.to_string())?;
        }
        outcome.unwrap_or_else(|| {
            closest(&targets, device)
                .fits(device.isas())
                .map_err(|error| error.to_string())
        })
    };
    let verdicts: Vec<_> = devices.iter().zip(outcomes).map(verdict).collect();
    let trouble = if verdicts.iter().any(Result::is_ok) {
        Level::Note
    } else {
        Level::Problem
    };
    for (number, verdict) in verdicts.iter().enumerate() {
        match verdict {
            Ok(()) => findings.add(Level::Fine, format_args!("{name} loads on GPU {number}")),
            Err(reason) => findings.add(
                trouble,
                format_args!("{name} cannot use GPU {number}: {reason}"),
            ),
        }
    }
    Ok(true)
}

/// The target whose mismatch has the simplest remedy.
fn closest<'a>(targets: &'a [TargetId], device: &Device) -> &'a TargetId {
    targets
        .iter()
        .find(|target| target.processor() == device.target_id().processor())
        .unwrap_or(&targets[0])
}

/// Loading is the only sure test of what this ROCm accepts. It runs none of the image's code.
fn load(device: &'static Device, image: &[u8]) -> Result<(), String> {
    if identify(image) == FileKind::Bitcode {
        return Err(
            "its image is LLVM bitcode; link it into a program, without -fopenmp-target-jit".into(),
        );
    }
    omprtl_amdgpu::Program::load(device, 0, image.to_vec())
        .map(drop)
        .map_err(|error| error.to_string())
}
