//! The flags that each compiler release needs.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::Result;
use omprtl_amdgpu::image::TargetId;

use super::arguments::Arguments;
use super::compiler::Compiler;
use super::device_runtime::{self, Sources, Variant};
use super::flang::{self, NO_LOOP_VECTORS};
use super::{cache, device_libraries, targets};
use crate::install;

/// For LLVM's OpenMP optimiser, which runs when compiling and again when linking.
fn optimiser_options(compiler: &Compiler) -> &'static [&'static str] {
    match compiler.release {
        // It may take a local variable that is kept in memory for one that has no value.
        16 => &["-openmp-opt-disable"],
        _ => &[
            // It would turn the default `dist_schedule` into a constant, which the device runtime
            // could not tell from one that the program chose.
            "-openmp-opt-disable-folding",
            // It would move a team's variables into LDS even if they do not fit.
            "-openmp-opt-shared-limit=32768",
        ],
    }
}

/// The device link simplifies twice before its usual passes. The first round inlines the device
/// runtime and removes its state from kernels that never read it; the second folds what that frees.
const LINK_PASSES: &str = "openmp-opt-postlink,globaldce,function(sroa),always-inline,thinlto-pre-link<O2>,thinlto-pre-link<O2>,lto<O2>";

/// What is added to the user's arguments.
#[derive(Default)]
pub struct Flags {
    /// These go first, so that the user's own flags win.
    pub before: Vec<OsString>,
    /// These override the user's.
    pub after: Vec<OsString>,
}

impl Flags {
    fn add<T: AsRef<OsStr>>(&mut self, flags: impl IntoIterator<Item = T>) {
        self.before
            .extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
    }

    fn add_joined(&mut self, option: &str, path: &Path) {
        self.before
            .push([option.as_ref(), path.as_os_str()].into_iter().collect());
    }

    /// Unlike `-Wl,` this keeps commas, and unlike a plain input it is not subject to `-x`.
    fn add_for_linker(&mut self, argument: impl AsRef<OsStr>) {
        self.add(["-Xlinker".as_ref(), argument.as_ref()]);
    }
}

pub fn for_command(program: &Path, arguments: &Arguments) -> Result<Flags> {
    let compiler = Compiler::identify(program)?;
    let mut flags = Flags::default();
    let mut targets = targets::distinct(arguments.targets.iter().cloned());
    if arguments.is_for_gpu_only {
        add_device_libraries(&mut flags, &compiler, arguments, &targets)?;
        return Ok(flags);
    }
    compiler.check_openmp_is_supported()?;

    // No one command uses them all, and the user may have asked for -Werror.
    flags.add([if compiler.is_flang {
        "-Qunused-arguments"
    } else {
        "--start-no-unused-arguments"
    }]);
    flags.add(["-fopenmp"]);
    if targets.is_empty() {
        targets = targets::of_inputs(arguments.inputs.iter().cloned().chain(arguments.archives()));
        if targets.is_empty() {
            targets = targets::native()?;
        }
        flags.add(targets.iter().map(targets::flag));
    }
    add_device_libraries(&mut flags, &compiler, arguments, &targets)?;
    add_for_compiling(&mut flags, &compiler, arguments)?;
    if !arguments.stops_before_linking {
        add_host_libraries(&mut flags, &compiler, arguments)?;
        add_device_runtime(&mut flags, &compiler, arguments, &targets)?;
    }
    if !compiler.is_flang {
        flags.add(["--end-no-unused-arguments"]);
    }
    Ok(flags)
}

fn add_device_libraries(
    flags: &mut Flags,
    compiler: &Compiler,
    arguments: &Arguments,
    targets: &[TargetId],
) -> Result<()> {
    if !arguments.chooses_device_libraries {
        flags.add_joined(
            "--rocm-device-lib-path=",
            &device_libraries::directory(compiler, targets)?,
        );
    }
    Ok(())
}

fn add_for_compiling(flags: &mut Flags, compiler: &Compiler, arguments: &Arguments) -> Result<()> {
    compiler.packager()?;
    if compiler.is_flang {
        flags.add_joined("-B", &flang::front_end_directory(compiler)?);
        return Ok(());
    }
    if arguments.only_preprocesses {
        flags.add(["--offload-host-only"]);
    }
    for option in optimiser_options(compiler) {
        flags.add(["-Xclang", "-mllvm", "-Xclang", option]);
    }
    // When it describes variables, clang marks a region's shared ones as `restrict`. The optimiser
    // then keeps them in registers across `critical`, locks and barriers.
    if arguments.optimises && arguments.describes_variables {
        let line_tables = [
            "--start-no-unused-arguments",
            "-Xarch_device",
            "-gline-tables-only",
            "--end-no-unused-arguments",
        ];
        flags.after.extend(line_tables.map(OsString::from));
    }
    // conda-forge keeps omp.h beside the compiler, where not all of its releases look.
    let root = Compiler::openmp_root()?.unwrap_or_else(|| compiler.directory.with_file_name(""));
    if root.join("include/omp.h").is_file() {
        flags.add_joined("-idirafter", &root.join("include"));
    }
    if compiler.release < 19 {
        flags.add_joined(
            "-isystem",
            &device_runtime::source_directory()?.join("include"),
        );
    }
    Ok(())
}

fn add_host_libraries(flags: &mut Flags, compiler: &Compiler, arguments: &Arguments) -> Result<()> {
    // The compiler always asks for LLVM's device runtime, under one of these names.
    let stand_ins = cache::entry("stand-ins", (), |directory| {
        for name in ["libomptarget.devicertl.a", "libompdevice.a"] {
            fs::write(directory.join(name), "!<arch>\n")?;
        }
        Ok(())
    })?;
    flags.add_joined("-L", &stand_ins);
    if compiler.release >= 21 {
        flags.add(["-Xoffload-linker"]);
        flags.add_joined("-L", &stand_ins);
    }
    let libomp = compiler.libomp_directory(&arguments.library_directories)?;
    // Ours is first, because LLVM's libomptarget lies beside libomp.
    for directory in [install::directory("runtime")?].into_iter().chain(libomp) {
        flags.add_joined("-L", &directory);
        flags.add_for_linker("-rpath");
        flags.add_for_linker(&directory);
    }
    Ok(())
}

fn add_device_runtime(
    flags: &mut Flags,
    compiler: &Compiler,
    arguments: &Arguments,
    targets: &[TargetId],
) -> Result<()> {
    compiler.tool("clang-linker-wrapper", "clang-tools")?;
    compiler.tool("ld.lld", "lld")?;
    let sources = Sources::read()?;
    let variant = Variant {
        code_object_version: arguments.code_object_version,
        has_fortran: compiler.is_flang || arguments.links_fortran_runtime,
    };
    for target in targets {
        flags.add_for_linker(sources.object(compiler, target, variant)?);
    }
    if variant.has_fortran {
        flags.add_for_linker(sources.fortran_host_object(compiler)?);
        flags.add_for_linker("--export-dynamic-symbol=__omprtl_fortran_statement");
    }
    add_link_passes(flags, compiler, variant);
    Ok(())
}

/// The runtime is optimised into the program even at -O0, where the program's own functions are
/// marked to be left alone. Up to release 19 the linker wrapper does that, and later lld.
fn add_link_passes(flags: &mut Flags, compiler: &Compiler, variant: Variant) {
    let mut options: Vec<_> = optimiser_options(compiler)
        .iter()
        .map(ToString::to_string)
        .collect();
    match (compiler.release, variant.code_object_version) {
        (16, Some(version)) => options.push(format!("--amdhsa-code-object-version={version}")),
        (19, _) => options.push(format!("-passes={LINK_PASSES}")),
        (22.., _) if variant.has_fortran => options.push(NO_LOOP_VECTORS.to_owned()),
        _ => {}
    }
    if compiler.release < 20 {
        flags.add_for_linker("--opt-level=O2");
        // In an unoptimised function these releases may drop the branch around code that no lane
        // enters, and the wave then runs its barriers and loops all the same.
        options.push("-amdgpu-skip-threshold=1".to_owned());
        for option in options {
            flags.add_for_linker(format!("--offload-opt={option}"));
        }
        return;
    }
    flags.add(["-Xoffload-linker", "--lto-O2"]);
    flags.add([
        "-Xoffload-linker",
        &format!("--lto-newpm-passes={LINK_PASSES}"),
    ]);
    for option in options {
        flags.add(["-Xoffload-linker", &format!("--plugin-opt={option}")]);
    }
}
