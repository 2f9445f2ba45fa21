//! The report as text.

use std::io::{self, Write};

use clap::builder::styling::Style;

use super::report::{ArgumentReport, Format, ImageReport, KernelReport};
use crate::output::{Palette, Stdout, counted, printable};

const HEADER: &str =
    "  SGPRS  VGPRS  AGPRS  SPILLS S/V     LDS  SCRATCH  MAX GROUP  WAVES  LIMITED BY  KERNEL";

pub fn write(out: &mut Stdout, images: &[ImageReport], with_arguments: bool) -> io::Result<()> {
    let palette = Palette::for_stdout();
    let bold = palette.heading;
    for (index, image) in images.iter().enumerate() {
        let title = format!("{}: {}", image.origin(), image.target);
        write!(
            out,
            "{}{bold}{}{bold:#}, ",
            if index == 0 { "" } else { "\n" },
            printable(&title)
        )?;
        match (image.code_object_version, image.format) {
            (Some(version), _) => writeln!(
                out,
                "code object version {version}, {}",
                counted(image.kernels.len(), "kernel")
            )?,
            (None, Format::Bitcode) => writeln!(
                out,
                "{}; its kernels are compiled when the program is linked, or by a JIT",
                image.description
            )?,
            (None, _) => writeln!(out, "{}", image.description)?,
        }
        if !image.kernels.is_empty() {
            writeln!(out, "{bold}{HEADER}{bold:#}")?;
        }
        for kernel in &image.kernels {
            write_kernel(out, kernel, palette)?;
            for metadata in kernel.metadata.iter().filter(|_| with_arguments) {
                metadata
                    .arguments
                    .iter()
                    .try_for_each(|argument| write_argument(out, argument))?;
            }
        }
    }
    Ok(())
}

fn write_kernel(out: &mut Stdout, kernel: &KernelReport, palette: Palette) -> io::Result<()> {
    let scratch = format!(
        "{}{}",
        kernel.scratch_bytes,
        if kernel.dynamic_stack { "+" } else { "" }
    );
    let (lds, name) = (kernel.lds_bytes, printable(&kernel.name));
    let Some(metadata) = &kernel.metadata else {
        return writeln!(
            out,
            "{0:>7}{0:>7}{0:>7}{0:>12}{lds:>8}{scratch:>9}{0:>11}{0:>7}  {0:<10}  {name} (no metadata)",
            "?"
        );
    };
    let spills = format!("{}/{}", metadata.sgpr_spills, metadata.vgpr_spills);
    let alert = if metadata.spills() {
        palette.warning
    } else {
        Style::new()
    };
    let (waves, limit) = kernel
        .occupancy
        .as_ref()
        .map_or(("?".into(), "?"), |occupancy| {
            let waves = format!(
                "{}/{}",
                occupancy.waves_per_simd, occupancy.max_waves_per_simd
            );
            (waves, occupancy.limited_by.as_deref().unwrap_or("-"))
        });
    writeln!(
        out,
        " {:>6} {:>6} {:>6} {alert}{spills:>11}{alert:#} {lds:>7} {scratch:>8} {:>10} {waves:>6}  {limit:<10}  {name}",
        metadata.sgprs, metadata.vgprs, metadata.agprs, metadata.max_workgroup_size
    )
}

fn write_argument(out: &mut Stdout, argument: &ArgumentReport) -> io::Result<()> {
    write!(
        out,
        "{:9}offset {:>4}  size {:>3}  {}",
        "", argument.offset, argument.size, argument.kind
    )?;
    for text in [&argument.type_name, &argument.name].into_iter().flatten() {
        write!(out, " {}", printable(text))?;
    }
    writeln!(out)
}
