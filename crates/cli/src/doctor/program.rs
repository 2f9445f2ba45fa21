//! Whether a program's images load on the GPUs, and its libraries on the host.

use std::path::Path;

use anyhow::Result;
use omprtl_amdgpu::image::container::{FileKind, identify};
use omprtl_amdgpu::image::{self, TargetId};
use omprtl_amdgpu::{Device, Program};

use super::{Findings, Level};
use crate::output::joined;
use crate::program::{CommandLine, ForeignRuntime};
use crate::{images, install, program};

pub struct Check<'a> {
    pub devices: &'static [Device],
    pub is_simulated: bool,
    pub line: &'a CommandLine,
    pub findings: &'a mut Findings,
}

impl Check<'_> {
    pub fn program(&mut self, path: &Path) -> Result<()> {
        self.libraries();
        let foreign = self.line.foreign_runtime();
        if let Some(runtime) = foreign {
            self.foreign_runtime(runtime);
        }
        let mut offloads = self.file(path, foreign)?;
        for library in program::offloading_libraries(&self.line.dependencies) {
            offloads |= self.file(library, foreign)?;
        }
        if offloads {
            return Ok(());
        }
        let kind = identify(&images::map(path)?);
        let processor = self
            .devices
            .first()
            .map_or("gfx90a", |device| device.target_id().processor());
        let cause = if self.line.links("libgomp.so") {
            "It uses GCC's OpenMP: check that the build takes clang for C++ and Fortran files too.\n"
        } else {
            ""
        };
        self.findings.add(
            Level::Problem,
            format_args!(
                "{} is {kind} without AMDGPU code, so no kernel can run\n{cause}Build it with clang -fopenmp --offload-arch={processor}.",
                path.display()
            ),
        );
        Ok(())
    }

    fn libraries(&mut self) {
        for missing in self
            .line
            .dependencies
            .iter()
            .filter(|library| library.path.is_none())
        {
            let name = &missing.name;
            let is_ours = install::directory("runtime").is_ok_and(|ours| ours.join(name).exists());
            if is_ours
                || (missing.is_amds_libomptarget() && missing.find_beside_compiler().is_some())
            {
                self.findings.add(
                    Level::Note,
                    format_args!("{name} is not found; `omprtl run` supplies it"),
                );
            } else {
                self.findings.add(
                    Level::Problem,
                    format_args!(
                        "{name} is not found\nInstall it, or add its directory to LD_LIBRARY_PATH."
                    ),
                );
            }
        }
    }

    fn foreign_runtime(&mut self, runtime: ForeignRuntime) {
        let place = if self.is_simulated {
            ", on AMD's ROCr over the simulated driver"
        } else {
            ""
        };
        self.findings.add(
            Level::Note,
            format_args!("the program offloads through {runtime}{place}"),
        );
        // SAFETY: the plugin runs nothing when it is opened.
        let has_plugin = || unsafe { libloading::Library::new("libgomp-plugin-gcn.so.1") }.is_ok();
        if runtime == ForeignRuntime::Gcc && !has_plugin() {
            self.findings.add(
                Level::Problem,
                "libgomp-plugin-gcn.so.1 is not found, so everything would run on the host\nInstall it: the package is libgomp-plugin-amdgcn1 in Debian and Ubuntu.",
            );
        }
    }

    /// Tells whether the file has AMDGPU images at all.
    fn file(&mut self, path: &Path, foreign: Option<ForeignRuntime>) -> Result<bool> {
        let bytes = images::map(path)?;
        // The first image for each target.
        let (mut targets, mut images): (Vec<TargetId>, Vec<Vec<u8>>) = Default::default();
        images::for_each(&bytes, &mut |image| {
            if let Some(target) = image.target_id().filter(|target| !targets.contains(target)) {
                targets.push(target);
                images.push(image.bytes.to_vec());
            }
            Ok(())
        })?;
        if targets.is_empty() {
            return Ok(false);
        }
        let name = path.display();
        self.findings.add(
            Level::Fine,
            format_args!("{name} is built for {}", joined(&targets, ", ")),
        );

        let needs_unified_memory = program::requires_unified_memory(&bytes);
        // Only their own runtimes can load the images of GCC and of AMD's compiler.
        let can_load = matches!(foreign, None | Some(ForeignRuntime::Hip));
        let verdict = |device: &'static Device| -> Result<()> {
            anyhow::ensure!(
                images
                    .iter()
                    .any(|image| identify(image) != FileKind::Bitcode),
                "its image is LLVM bitcode; link it into a program, without -fopenmp-target-jit"
            );
            if needs_unified_memory {
                device.check_unified_memory()?;
            }
            if can_load {
                let image = image::choose(images.iter().map(Vec::as_slice), device.isas())?;
                // That is the only sure test of what this ROCm accepts. It runs none of the code.
                let program = Program::load(device, 0, image.to_vec())?;
                image::abi::check_rpc_client(program.module().code_object())?;
            } else {
                let best = image::best_target(&targets, device.isas()).unwrap_or(0);
                targets[best].fits(device.isas())?;
            }
            Ok(())
        };
        let verdicts: Vec<_> = self.devices.iter().map(verdict).collect();
        let trouble = if verdicts.iter().any(Result::is_ok) {
            Level::Note
        } else {
            Level::Problem
        };
        let verb = if can_load { "loads on" } else { "fits" };
        for (number, verdict) in verdicts.iter().enumerate() {
            match verdict {
                Ok(()) => self
                    .findings
                    .add(Level::Fine, format_args!("{name} {verb} GPU {number}")),
                Err(reason) => {
                    let reason = reason.to_string().replace(
                        ForeignRuntime::target_option(None),
                        ForeignRuntime::target_option(foreign),
                    );
                    self.findings.add(
                        trouble,
                        format_args!("{name} cannot use GPU {number}: {reason}"),
                    );
                }
            }
        }
        Ok(true)
    }
}
