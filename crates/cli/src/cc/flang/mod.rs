//! Stands between flang and its front end, to avoid faults in its device code.
//!
//! Flang has no flag that applies to device code alone. But it starts its front end through `-B`,
//! so a script in that directory can hand the device's compilation to `omprtl cc`.

mod hlfir;
mod mapped_sections;
mod serial_statements;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use self::hlfir::Location;
use super::cache;
use super::compiler::{self, Compiler};

/// Flang marks the sum of a `simd` reduction as independent from one iteration to the next, so a
/// vectorised loop loses part of it.
pub const NO_LOOP_VECTORS: &str = "-opt-disable=loop-vectorize,transform-warning";

const EMIT_BITCODE: &str = "-emit-llvm-bc";
const HOST_BITCODE: &str = "-fopenmp-host-ir-file-path";
const START: &str = "@__kmpc_target_init(";
/// The device runtime's replacement for `START`.
const START_ONE_THREAD: &str = "@__omprtl_start_one_thread(";

/// The directory with the script.
pub fn front_end_directory(compiler: &Compiler) -> Result<PathBuf> {
    let quoted = |path: PathBuf| {
        shlex::bytes::try_quote(path.as_os_str().as_bytes()).map(|text| text.into_owned())
    };
    let flang = quoted(compiler.tool("flang", "flang")?)?;
    let script = [
        &b"#!/bin/sh\ncase \"$3\" in amdgcn*) exec "[..],
        &quoted(env::current_exe()?)?,
        b" cc --flang-front-end ",
        &flang,
        b" \"$@\";; esac\nexec ",
        &flang,
        b" \"$@\"\n",
    ]
    .concat();
    cache::entry("flang", &script, |directory| {
        let path = directory.join("flang");
        fs::write(&path, &script)?;
        Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
    })
}

pub fn run_front_end(flang: &Path, arguments: &[OsString]) -> Result<ExitCode> {
    let status = Command::new(flang)
        .args(arguments)
        .args(["-mllvm", NO_LOOP_VECTORS])
        .status()
        .with_context(|| format!("cannot run {}", flang.display()))?;
    if !status.success() {
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        return Ok(ExitCode::from(code.unwrap_or(1) as u8));
    }
    let value_of = |option: &str| {
        let pair = arguments.windows(2).find(|pair| pair[0] == option);
        pair.map(|pair| pair[1].as_os_str())
    };
    if let Some(output) = value_of("-o")
        && output != "-"
        && value_of("-x").is_none_or(|language| language != "ir")
        && arguments.iter().any(|argument| argument == EMIT_BITCODE)
        && let Some(host) = value_of(HOST_BITCODE)
        // Bitcode holds its symbols' names as plain text.
        && memmem::find(&fs::read(host)?, b"__tgt_target_").is_some()
    {
        let hlfir = hlfir_for_host(flang, arguments)?;
        refuse_misplaced_sections(&hlfir)?;
        run_serial_statements_once(flang, arguments, &hlfir, output)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The device's own HLFIR lacks the procedures that hold no kernel.
fn hlfir_for_host(flang: &Path, arguments: &[OsString]) -> Result<String> {
    let (mut command, mut rest) = (Command::new(flang), arguments.iter());
    while let Some(argument) = rest.next() {
        match argument.to_str().unwrap_or_default() {
            "-o" | "-triple" | "-target-cpu" | "-target-feature" | HOST_BITCODE => {
                rest.next();
            }
            "-fopenmp-is-target-device" => {}
            EMIT_BITCODE => drop(command.args(["-emit-hlfir", "-o", "-"])),
            _ => drop(command.arg(argument)),
        }
    }
    command.args(["-mmlir", "--mlir-print-debuginfo"]);
    command.args(["-mmlir", "--mlir-print-local-scope"]);
    Ok(String::from_utf8_lossy(&compiler::run(&mut command)?).into_owned())
}

fn refuse_misplaced_sections(hlfir: &str) -> Result<()> {
    let places = mapped_sections::find_misplaced(hlfir).into_iter();
    let places: Vec<_> = places
        .map(|Location { file, line }| format!("{file}:{line}"))
        .collect();
    ensure!(
        places.is_empty(),
        "{}: flang computes the wrong address for an array section that has a single subscript before its last \
         dimension. Write that subscript as a range, as in a(:, i:i, j)",
        places.join(", ")
    );
    Ok(())
}

/// Gives each team one thread in the kernels whose serial statements all threads would run.
fn run_serial_statements_once(
    flang: &Path,
    arguments: &[OsString],
    hlfir: &str,
    bitcode: &OsStr,
) -> Result<()> {
    let regions = serial_statements::find(hlfir);
    if regions.is_empty() {
        return Ok(());
    }
    let tools = Compiler::identify(flang)?;
    let module = compiler::run(Command::new(tools.tool("llvm-dis", "llvm")?).args([
        bitcode,
        "-o".as_ref(),
        "-".as_ref(),
    ]))?;
    let (module, changed) = start_one_thread(&String::from_utf8(module)?, &regions);
    if changed.is_empty() {
        return Ok(());
    }
    let text = tempfile::NamedTempFile::new()?;
    fs::write(&text, module)?;
    compiler::run(Command::new(tools.tool("llvm-as", "llvm")?).args([
        text.path().as_os_str(),
        "-o".as_ref(),
        bitcode,
    ]))?;
    if !arguments.iter().any(|argument| argument == "-w") {
        for Location { file, line } in changed {
            eprintln!(
                "{file}:{line}: warning: omprtl gives each team of this region one thread, because flang would run \
                 the statements beside its loop on every thread. For speed, move them to a target region of their own"
            );
        }
    }
    Ok(())
}

/// Rewrites a module in LLVM's text form, and returns the regions whose kernels it changed.
fn start_one_thread<'a>(module: &str, regions: &'a [Location]) -> (String, Vec<&'a Location>) {
    let (mut rewritten, mut changed, mut region) = (String::new(), Vec::new(), None);
    for line in module.lines() {
        if line.starts_with("define ") {
            region = line_of_spmd_kernel(module, line)
                .and_then(|number| regions.iter().find(|region| region.line == number));
        }
        match region.take_if(|_| line.contains("call ") && line.contains(START)) {
            Some(region) => {
                rewritten += &line.replace(START, START_ONE_THREAD);
                changed.push(region);
            }
            None => rewritten += line,
        }
        rewritten.push('\n');
    }
    rewritten += &format!("declare i32 {START_ONE_THREAD}ptr, ptr)\n");
    (rewritten, changed)
}

/// A kernel's name ends in `_l` and its region's line. A generic kernel is right as it is.
fn line_of_spmd_kernel(module: &str, definition: &str) -> Option<u32> {
    let name = definition.split_once("amdgpu_kernel void @")?.1;
    let name = name.split_once('(')?.0.trim_matches('"');
    let mode = module.split_once(&format!("{name}_exec_mode"))?.1;
    let mode = mode
        .split_once("constant i8 ")?
        .1
        .split([',', '\n'])
        .next()?;
    let line = name.rsplit_once("_l")?.1.split('_').next()?;
    line.parse().ok().filter(|_| mode != "1")
}
