//! Which libomptarget and plugin a program gets.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::environment::{LIBRARY_PATH, PRELOAD, prepend};
use crate::program::{CommandLine, Dependency};
use crate::{install, program};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Runtime {
    /// omprtl's libomptarget, for programs from clang 16 and later, and flang
    Omprtl,
    /// omprtl's plugin under the program's own libomptarget, 16 to 18
    Plugin,
    /// LLVM's own libomptarget and plugin
    Llvm,
}

impl Runtime {
    pub fn provide(self, line: &CommandLine) -> Result<()> {
        let libomptarget = line.libomptarget();
        match self {
            Self::Omprtl => provide_ours(libomptarget),
            Self::Plugin => provide_plugin(libomptarget),
            Self::Llvm => libomptarget.map_or(Ok(()), |library| provide_llvms(library).map(drop)),
        }
    }
}

fn provide_ours(libomptarget: Option<&Dependency>) -> Result<()> {
    let directory = install::directory("runtime")?;
    prepend(LIBRARY_PATH, &directory)?;
    let Some(library @ Dependency { name, .. }) = libomptarget else {
        return Ok(());
    };
    let ours = directory.join(name);
    ensure!(
        ours.exists(),
        "the program uses {name}, for which omprtl has no replacement; add --runtime llvm"
    );
    // The loader searches a DT_RPATH before LD_LIBRARY_PATH.
    if library.look_up_again().is_some_and(|path| path != ours) {
        prepend(PRELOAD, &ours)?;
    }
    Ok(())
}

fn provide_plugin(libomptarget: Option<&Dependency>) -> Result<()> {
    let directory = install::directory("plugin")?;
    if let Some(library) = libomptarget {
        if let Some(release @ 19..) = library.release() {
            bail!(
                "the program uses libomptarget {release}, which loads no plugins; leave out --runtime plugin"
            );
        }
        // Such a libomptarget, like conda-forge's, would take the plugin beside it.
        if program::has_rpath(&provide_llvms(library)?) {
            prepend(PRELOAD, &directory.join("libomptarget.rtl.amdgpu.so"))?;
        }
    }
    prepend(LIBRARY_PATH, &directory)
}

/// Makes sure that the loader finds the compiler's own libomptarget, and gives its path.
fn provide_llvms(library: &Dependency) -> Result<std::path::PathBuf> {
    let name = &library.name;
    if let Some(path) = library
        .path
        .as_ref()
        .filter(|path| !install::is_our_libomptarget(path))
    {
        return Ok(path.clone());
    }
    let path = library.find_in_search_path().or_else(|| library.find_beside_compiler()).with_context(|| {
        format!("cannot find the compiler's own {name}; install it, or add its directory to LD_LIBRARY_PATH")
    })?;
    prepend(LIBRARY_PATH, path.parent().unwrap_or(&path))?;
    Ok(path)
}
