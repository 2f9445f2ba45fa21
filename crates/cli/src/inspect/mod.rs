//! `omprtl inspect`.

mod report;
mod table;

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, value_parser};
use omprtl_amdgpu::image::container::{FileKind, identify};
use omprtl_amdgpu::image::{CodeObject, Error, Feature, TargetId};

use crate::images::{self, Image};
use crate::output::{self, complain, joined};
use crate::program::{self, ForeignRuntime};
use report::{Format, ImageReport, KernelReport};

/// List the GPU kernels in files, with their registers, spills and occupancy
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// Code objects, or executables, shared libraries, objects or archives that hold them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List each kernel's arguments too
    #[arg(long)]
    args: bool,
    /// Only kernels whose name or symbol contains TEXT, in any case
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Only images for this processor, such as gfx90a
    #[arg(long)]
    target: Option<TargetId>,
    /// Work out occupancy for groups of N work-items [default: each kernel's largest]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    workgroup_size: Option<u32>,
    /// Write each image to a file in DIR
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Exit with 1 if a kernel spills registers
    #[arg(long)]
    fail_on_spills: bool,
    /// Exit with 1 if a kernel fits fewer than N wavefronts on a SIMD
    #[arg(long, value_name = "N")]
    min_occupancy: Option<u32>,
}

const AFTER_HELP: &str = "\
LDS is bytes per work-group and SCRATCH bytes per work-item; '+' marks a stack that can grow.
WAVES is how many wavefronts fit on one SIMD, of the most that it holds.

Exit status: 0 on success, 1 if a check failed, 2 if a file could not be read.";

impl Options {
    pub fn execute(&self) -> Result<ExitCode> {
        let (mut reports, mut unreadable) = (Vec::new(), false);
        let mut extracted = HashSet::new();
        for path in &self.files {
            match self.read_file(path, &mut extracted) {
                Ok(found) => reports.extend(found),
                Err(error) => {
                    complain(format_args!("{}: {error:#}", path.display()));
                    unreadable = true;
                }
            }
        }
        if self.json {
            output::print_json(&reports)?;
        } else {
            output::print(|out| table::write(out, &reports, self.args))?;
        }
        let failures: Vec<_> = reports
            .iter()
            .flat_map(|image| self.failed_checks(image))
            .collect();
        failures.iter().for_each(complain);
        if unreadable {
            return Ok(ExitCode::from(2));
        }
        // A filter that matches nothing must not let a check pass.
        if let Some(target) = &self.target
            && reports.is_empty()
        {
            bail!("no image is for {target}");
        }
        if let Some(text) = &self.kernel
            && reports.iter().all(|image| image.kernels.is_empty())
        {
            bail!("no kernel's name contains '{text}'");
        }
        Ok(ExitCode::from(u8::from(!failures.is_empty())))
    }

    fn read_file(&self, path: &Path, extracted: &mut HashSet<PathBuf>) -> Result<Vec<ImageReport>> {
        let bytes = images::map(path)?;
        let (mut reports, mut has_amdgpu_code) = (Vec::new(), false);
        images::for_each(&bytes, &mut |image| {
            let target = image.target_id();
            has_amdgpu_code |= target.is_some();
            if let Some(wanted) = &self.target
                && target.is_none_or(|target| !selects(wanted, &target))
            {
                return Ok(());
            }
            let report = self.report(path, &image).map_err(|cause| match (cause.downcast_ref(), image.target_id()) {
                (Some(Error::UnsupportedVersion(version)), Some(target)) if program::is_from_gcc(&bytes) => anyhow!(
                    "its image is for {target}, in code object version {version}, which omprtl does not read; rebuild with an option such as {}gfx906",
                    ForeignRuntime::target_option(Some(ForeignRuntime::Gcc))
                ),
                _ => cause,
            })?;
            if let Some(directory) = &self.extract {
                extract(directory, &report, image.bytes, extracted)?;
            }
            reports.push(report);
            Ok(())
        })?;
        if has_amdgpu_code {
            return Ok(reports);
        }
        let kind = identify(&bytes);
        match kind {
            _ if !reports.is_empty() => {
                let targets = joined(reports.iter().map(|image| &image.target), ", ");
                bail!("no AMDGPU code: it is {kind} with images only for {targets}")
            }
            FileKind::X86_64Elf | FileKind::Aarch64Elf | FileKind::Archive => {
                bail!(
                    "no AMDGPU code: it is {kind} without device images; build it with an option such as --offload-arch=gfx90a, or inspect the shared library that has its kernels"
                )
            }
            FileKind::Bitcode => {
                bail!("no AMDGPU machine code: it is {kind}; link it, and inspect the result")
            }
            _ => bail!("no AMDGPU code: it is {kind}"),
        }
    }

    fn report(&self, path: &Path, image: &Image) -> Result<ImageReport> {
        let (kind, target) = (image.kind(), image.target_id());
        let mut report = ImageReport {
            file: path.display().to_string(),
            member: image.member.map(str::to_owned),
            target: target
                .as_ref()
                .map_or(image.label.to_owned(), TargetId::to_string),
            description: kind.to_string(),
            format: if kind == FileKind::Bitcode && target.is_some() {
                Format::Bitcode
            } else {
                Format::Other
            },
            size: image.bytes.len(),
            code_object_version: None,
            kernels: Vec::new(),
        };
        if kind == FileKind::CodeObject || (target.is_some() && report.format == Format::Other) {
            let object = CodeObject::parse_linked_or_not(image.bytes)?;
            let (target, workgroup_size) =
                (object.target_id(), self.workgroup_size.unwrap_or(u32::MAX));
            let kernels = object
                .kernels()?
                .into_iter()
                .map(|kernel| KernelReport::new(kernel, &target, workgroup_size));
            let text = self.kernel.as_deref().map(str::to_lowercase);
            let has_text = |name: &str| {
                text.as_ref()
                    .is_none_or(|text| name.to_lowercase().contains(text))
            };
            report.kernels = kernels
                .filter(|kernel| has_text(&kernel.name) || has_text(&kernel.symbol))
                .collect();
            report.format = Format::CodeObject;
            report.code_object_version = Some(object.version());
        }
        Ok(report)
    }

    /// What cannot be measured fails a check too.
    fn failed_checks(&self, image: &ImageReport) -> Vec<String> {
        let mut problems = Vec::new();
        if image.format == Format::Bitcode && (self.fail_on_spills || self.min_occupancy.is_some())
        {
            problems.push("bitcode cannot be checked; inspect the linked program".to_owned());
        }
        for KernelReport {
            name,
            metadata,
            occupancy,
            ..
        } in &image.kernels
        {
            match metadata {
                _ if !self.fail_on_spills => {}
                None => problems.push(format!("{name} has no metadata to tell its spills")),
                Some(metadata) if metadata.spills() => problems.push(format!(
                    "{name} spills {} SGPRs and {} VGPRs",
                    metadata.sgpr_spills, metadata.vgpr_spills
                )),
                Some(_) => {}
            }
            match (self.min_occupancy, occupancy) {
                (Some(_), None) => problems.push(format!("the occupancy of {name} is unknown")),
                (Some(least), Some(occupancy)) if occupancy.waves_per_simd < least => problems
                    .push(format!(
                        "{name} has occupancy {}, below {least}; it is limited by {}",
                        occupancy.waves_per_simd,
                        occupancy.limited_by.as_deref().unwrap_or("the processor")
                    )),
                _ => {}
            }
        }
        problems
            .iter()
            .map(|problem| format!("{}: {}: {problem}", image.origin(), image.target))
            .collect()
    }
}

/// Whether `--target wanted` picks this image: a feature that either leaves open matches.
fn selects(wanted: &TargetId, image: &TargetId) -> bool {
    let agree = |a, b| a == b || a == Feature::Any || b == Feature::Any;
    wanted.processor() == image.processor()
        && agree(wanted.xnack, image.xnack)
        && agree(wanted.sramecc, image.sramecc)
}

/// Writes `FILE[-MEMBER]-TARGET[-N].co`. Another file of that name is never overwritten.
fn extract(
    directory: &Path,
    image: &ImageReport,
    bytes: &[u8],
    taken: &mut HashSet<PathBuf>,
) -> Result<()> {
    let file = Path::new(&image.file)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let stem = joined(
        [Some(&*file), image.member.as_deref(), Some(&image.target)]
            .into_iter()
            .flatten(),
        "-",
    );
    let stem = stem.replace(|c: char| !c.is_alphanumeric() && !"+-.".contains(c), "_");
    let extension = match identify(bytes) {
        FileKind::CodeObject => "co",
        FileKind::Bitcode => "bc",
        _ => "bin",
    };
    let mut path = directory.join(format!("{stem}.{extension}"));
    let mut number = 1;
    while !taken.insert(path.clone()) {
        number += 1;
        path = directory.join(format!("{stem}-{number}.{extension}"));
    }
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    match fs::File::create_new(&path).and_then(|mut file| file.write_all(bytes)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if !fs::read(&path).is_ok_and(|existing| existing == bytes) {
                bail!(
                    "{} exists and differs; remove it, or extract to another directory",
                    path.display()
                );
            }
        }
        result => result.with_context(|| format!("cannot write {}", path.display()))?,
    }
    complain(format_args!("extracted {}", path.display()));
    Ok(())
}
