//! The files under `/sys` in which the driver describes the machine.
//!
//! The CPU's NUMA nodes come first, then one node for each GPU.

use sim_gpu::model::Model;
use sim_gpu::{Agent, Gpu};

use crate::driver::{Driver, gpu_id};

pub const ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// The number in the first GPU's `/dev/dri/renderD128`.
pub const FIRST_RENDER_MINOR: usize = 128;

type Properties = Vec<(&'static str, u64)>;

struct Node {
    gpu_id: u32,
    properties: Properties,
    memory: Properties,
    caches: Vec<Properties>,
    links: Vec<Properties>,
}

impl Node {
    /// Its directories of numbered parts, each with the property that counts them.
    fn parts(&self) -> [(&'static str, &'static str, &[Properties]); 3] {
        [
            (
                "mem_banks",
                "mem_banks_count",
                std::slice::from_ref(&self.memory),
            ),
            ("caches", "caches_count", &self.caches),
            ("io_links", "io_links_count", &self.links),
        ]
    }
}

pub enum Entry {
    File(String),
    Directory(Vec<String>),
}

/// What is at `path`, which follows [`ROOT`].
pub fn look_up(driver: &Driver, path: &str) -> Option<Entry> {
    let names = |names: &[&str]| Entry::Directory(names.iter().map(|&name| name.into()).collect());
    let numbers =
        |count| Entry::Directory((0..count).map(|number: usize| number.to_string()).collect());
    let file = |properties: &[(&str, u64)]| {
        let lines = properties
            .iter()
            .map(|(name, value)| format!("{name} {value}\n"));
        Entry::File(lines.collect())
    };
    let path: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    let (node, rest) = match path[..] {
        [] => return Some(names(&["generation_id", "nodes", "system_properties"])),
        ["generation_id"] => return Some(Entry::File("1\n".to_owned())),
        ["system_properties"] => {
            return Some(file(&[
                ("platform_oem", 0),
                ("platform_id", 0),
                ("platform_rev", 0),
            ]));
        }
        ["nodes"] => return Some(numbers(driver.settings.numa_nodes + driver.gpus().len())),
        ["nodes", number, ref rest @ ..] => (node(driver, number.parse().ok()?)?, rest),
        _ => return None,
    };
    let parts = |directory| Some(node.parts().into_iter().find(|part| part.0 == directory)?.2);
    let part = |directory, number: &str| parts(directory)?.get(number.parse::<usize>().ok()?);
    Some(match *rest {
        [] => names(&["caches", "gpu_id", "io_links", "mem_banks", "properties"]),
        ["gpu_id"] => Entry::File(format!("{}\n", node.gpu_id)),
        ["properties"] => {
            let counts = node
                .parts()
                .map(|(_, count, parts)| (count, parts.len() as u64));
            file(&[&node.properties[..], &counts].concat())
        }
        [directory] => numbers(parts(directory)?.len()),
        [directory, number] => part(directory, number).map(|_| names(&["properties"]))?,
        [directory, number, "properties"] => file(part(directory, number)?),
        _ => return None,
    })
}

fn node(driver: &Driver, number: usize) -> Option<Node> {
    let Some(position) = number.checked_sub(driver.settings.numa_nodes) else {
        return Some(cpu_node(driver, number));
    };
    let agent = driver.gpus().get(position)?;
    Some(gpu_node(driver, agent, agent.gpu.as_ref()?))
}

/// `HSA_IOLINKTYPE`, and the weight that Linux gives such a link.
const PCIE: (u64, u64) = (2, 20);
const BETWEEN_SOCKETS: (u64, u64) = (5, 32);
const XGMI_IN_A_SOCKET: (u64, u64) = (11, 13);

fn link_to_cpu(gpu: &Gpu) -> (u64, u64) {
    if gpu.model.has_xgmi_to_cpu() {
        XGMI_IN_A_SOCKET
    } else {
        PCIE
    }
}

fn link((kind, weight): (u64, u64), from: usize, to: usize) -> Properties {
    /// The other flags would deny atomics or peer access.
    const ENABLED: u64 = 1;
    vec![
        ("type", kind),
        ("node_from", from as u64),
        ("node_to", to as u64),
        ("weight", weight),
        ("flags", ENABLED),
    ]
}

fn cpu_node(driver: &Driver, number: usize) -> Node {
    const SYSTEM_MEMORY: u64 = 0;
    let nodes = driver.settings.numa_nodes;
    // SAFETY: sysconf has no preconditions.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
    let sockets = (0..nodes).filter(|&other| other != number);
    // Linux lists a link to a GPU only if its memory can be reached that way.
    let gpus = (driver.gpus().iter().filter_map(|agent| agent.gpu.as_ref()))
        .filter(|gpu| gpu.position % nodes == number && gpu.large_bar);
    Node {
        gpu_id: 0,
        properties: vec![
            ("cpu_cores_count", (cores / nodes).max(1) as u64),
            ("simd_count", 0),
            ("cpu_core_id_base", 0),
        ],
        memory: vec![
            ("heap_type", SYSTEM_MEMORY),
            (
                "size_in_bytes",
                driver.agents[0].memory_bytes / nodes as u64,
            ),
        ],
        caches: Vec::new(),
        links: sockets
            .map(|other| link(BETWEEN_SOCKETS, number, other))
            .chain(gpus.map(|gpu| link(link_to_cpu(gpu), number, nodes + gpu.position)))
            .collect(),
    }
}

fn gpu_node(driver: &Driver, agent: &Agent, gpu: &Gpu) -> Node {
    const VISIBLE_VRAM: u64 = 1;
    const PRIVATE_VRAM: u64 = 2;
    const AMD: u32 = 0x1002;
    let (model, nodes) = (gpu.model, driver.settings.numa_nodes);
    let properties = [
        ("cpu_cores_count", 0),
        ("simd_count", model.compute_units * model.simds_per_unit),
        ("simd_id_base", 0x8000_0000 + 0x1000 * gpu.position as u32),
        ("max_waves_per_simd", model.target.simd.wave_slots),
        ("lds_size_in_kb", model.target.lds.bytes >> 10),
        ("wave_front_size", model.wave_size()),
        ("array_count", model.shader_engines),
        ("simd_arrays_per_engine", 1),
        (
            "cu_per_simd_array",
            model.compute_units.div_ceil(model.shader_engines),
        ),
        ("simd_per_cu", model.simds_per_unit),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", target_version(model)),
        ("vendor_id", AMD),
        ("device_id", model.chip_id),
        ("location_id", gpu.pci_location()),
        (
            "drm_render_minor",
            (FIRST_RENDER_MINOR + gpu.position) as u32,
        ),
        ("unique_id", gpu.serial_number() as u32),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("num_xcc", model.chiplets),
        ("max_engine_clk_fcompute", model.clock_mhz),
        ("fw_version", 78),
        ("sdma_fw_version", 8),
        ("capability", capability(driver, gpu)),
    ];
    let heap = if gpu.large_bar {
        VISIBLE_VRAM
    } else {
        PRIVATE_VRAM
    };
    let caches = (1..)
        .zip(model.cache_bytes)
        .filter(|&(_, bytes)| bytes != 0);
    Node {
        gpu_id: gpu_id(agent),
        properties: properties.map(|(name, value)| (name, value.into())).into(),
        memory: vec![
            ("heap_type", heap),
            ("size_in_bytes", agent.memory_bytes),
            ("width", model.memory_width.into()),
            ("mem_clk_max", model.memory_clock_mhz.into()),
        ],
        caches: caches
            .map(|(level, bytes)| cache(model, level, bytes))
            .collect(),
        links: vec![link(
            link_to_cpu(gpu),
            nodes + gpu.position,
            gpu.position % nodes,
        )],
    }
}

fn cache(model: &Model, level: u64, bytes: u32) -> Properties {
    const DATA_OF_A_GPU: u64 = 1 | 8;
    vec![
        ("level", level),
        ("size", (bytes >> 10).into()),
        ("cache_line_size", model.cacheline_bytes.into()),
        ("type", DATA_OF_A_GPU),
    ]
}

/// 90010 for gfx90a: the last two characters of a name are hexadecimal digits.
fn target_version(model: &Model) -> u32 {
    let digits = model.target.name.trim_start_matches("gfx");
    let (major, rest) = digits.split_at(digits.len() - 2);
    let rest = u32::from_str_radix(rest, 16).unwrap_or(0);
    major.parse().unwrap_or(0) * 10_000 + rest / 16 * 100 + rest % 16
}

/// `HSA_CAPABILITY`.
fn capability(driver: &Driver, gpu: &Gpu) -> u32 {
    const FOUR_WATCH_POINTS: u32 = 1 << 7 | 2 << 8;
    const DOORBELLS_OF_64_BITS: u32 = 2 << 12;
    const REVISION_1: u32 = 1 << 22;
    const SRAM_ECC: u32 = 1 << 26;
    const SVM: u32 = 1 << 27;
    const REPORTS_EXCEPTIONS: u32 = 1 << 29;
    FOUR_WATCH_POINTS
        | DOORBELLS_OF_64_BITS
        | REVISION_1
        | REPORTS_EXCEPTIONS
        | if gpu.target.sramecc == Some(true) {
            SRAM_ECC
        } else {
            0
        }
        | if driver.settings.svm { SVM } else { 0 }
}
