//! Device info as `llvm-omp-device-info` lays it out.

use std::fmt::{Display, Formatter, Result};

use super::{DeviceInfo, PoolInfo};

const VALUE_COLUMN: usize = 40;

struct Page<'a, 'b>(&'a mut Formatter<'b>);

impl Page<'_, '_> {
    fn heading(&mut self, indent: usize, label: &str) -> Result {
        writeln!(self.0, "{:indent$}{label}:", "")
    }

    fn field(&mut self, indent: usize, label: &str, value: Option<impl Display>) -> Result {
        let label = format!("{:indent$}{label}: ", "");
        match value {
            Some(value) => writeln!(self.0, "{label:VALUE_COLUMN$}{value}"),
            None => writeln!(self.0, "{label:VALUE_COLUMN$}unknown"),
        }
    }

    /// A heading with `show` of each item under it, or the heading and "unknown".
    fn list<T>(
        &mut self,
        label: &str,
        items: Option<impl IntoIterator<Item = T>>,
        mut show: impl FnMut(&mut Self, T) -> Result,
    ) -> Result {
        let Some(items) = items else {
            return self.field(4, label, None::<u32>);
        };
        self.heading(4, label)?;
        items.into_iter().try_for_each(|item| show(self, item))
    }

    fn dimensions(&mut self, label: &str, sizes: Option<[u32; 3]>) -> Result {
        let axes = sizes.map(|sizes| ["x", "y", "z"].into_iter().zip(sizes));
        self.list(label, axes, |page, (axis, size)| {
            page.field(6, axis, Some(size))
        })
    }

    fn pool(&mut self, pool: &PoolInfo) -> Result {
        let flags = match pool.flags.as_deref() {
            Some([]) => String::new(),
            Some(flags) => format!("; FLAGS: {}", flags.join(", ")),
            None => "; FLAGS: unknown".to_owned(),
        };
        self.heading(
            6,
            &format!("Pool {}{flags}", pool.segment.unwrap_or("unknown")),
        )?;
        self.field(8, "Size", pool.size.map(bytes))?;
        self.field(8, "Allocatable", pool.allocatable.map(truth))?;
        self.field(8, "Runtime Alloc Granule", pool.granule.map(bytes))?;
        self.field(8, "Runtime Alloc alignment", pool.alignment.map(bytes))?;
        self.field(8, "Accessible by all", pool.accessible_by_all.map(truth))
    }
}

fn bytes(count: impl Display) -> String {
    format!("{count} bytes")
}

fn truth(value: bool) -> &'static str {
    if value { "TRUE" } else { "FALSE" }
}

impl Display for DeviceInfo {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut page = Page(f);
        let version = self
            .hsa_version
            .map(|(major, minor)| format!("{major}.{minor}"));
        page.field(4, "HSA Runtime Version", version)?;
        page.field(4, "HSA OpenMP Device Number", Some(self.number))?;
        page.field(4, "Product Name", self.product_name.as_ref())?;
        page.field(4, "Device Name", self.name.as_ref())?;
        page.field(4, "Vendor Name", self.vendor_name.as_ref())?;
        page.field(4, "Device Type", self.device_type)?;
        page.field(4, "Max Queues", self.max_queues)?;
        page.field(4, "Queue Min Size", self.queue_min_size)?;
        page.field(4, "Queue Max Size", self.queue_max_size)?;
        // LLVM counts the levels from 0 and HSA from 1. Scripts read LLVM's labels.
        let caches = self
            .cache_sizes
            .map(|sizes| sizes.into_iter().enumerate().filter(|&(_, size)| size > 0));
        page.list("Cache", caches, |page, (level, size)| {
            page.field(6, &format!("L{level}"), Some(bytes(size)))
        })?;
        page.field(4, "Cacheline Size", self.cacheline_size)?;
        page.field(4, "Max Clock Freq(MHz)", self.max_clock_mhz)?;
        page.field(4, "Compute Units", self.compute_units)?;
        page.field(4, "SIMD per CU", self.simds_per_cu)?;
        page.field(4, "Fast F16 Operation", self.fast_f16.map(truth))?;
        page.field(4, "Wavefront Size", self.wavefront_size)?;
        page.field(4, "Workgroup Max Size", self.workgroup_max_size)?;
        page.dimensions(
            "Workgroup Max Size per Dimension",
            self.workgroup_max_dimensions,
        )?;
        page.field(4, "Max Waves Per CU", self.max_waves_per_cu)?;
        page.field(4, "Max Work-item Per CU", self.max_work_items_per_cu)?;
        page.field(4, "Grid Max Size", self.grid_max_size)?;
        page.dimensions("Grid Max Size per Dimension", self.grid_max_dimensions)?;
        page.field(4, "Max fbarriers/Workgrp", self.max_fbarriers)?;
        page.list("Memory Pools", self.pools.as_ref(), Page::pool)?;
        page.list("ISAs", self.isas.as_ref(), |page, isa| {
            page.field(6, "Name", Some(isa))
        })
    }
}
