//! `OMPRTL_SIM_PACKET_LOG`: a line for each packet, free of addresses so that runs can be compared.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::packet::{Kind, Packet};
use crate::kernel::descriptor_at;
use crate::memory::Span;
use crate::{Agent, FrontEnd};

pub struct PacketLog(File);

impl PacketLog {
    pub fn create(path: &Path) -> Result<Self, String> {
        let file = File::create(path);
        file.map(Self).map_err(|cause| {
            format!(
                "OMPRTL_SIM_PACKET_LOG: cannot write {}: {cause}",
                path.display()
            )
        })
    }

    #[cold]
    pub fn write(&self, front: &impl FrontEnd, agent: &Agent, packet: &Packet) {
        let dependencies = || format!("dependencies={}", packet.dependencies().count());
        let (kind, fields) = match packet.kind() {
            Some(Kind::Dispatch) => ("dispatch", dispatch_fields(front, agent, packet)),
            Some(Kind::BarrierOr) => ("barrier-or", dependencies()),
            _ => ("barrier-and", dependencies()),
        };
        let (device, header) = (agent.index - 1, packet.header());
        let signal = u8::from(packet.completion().is_some());
        let line =
            format!("{kind} device={device} header={header:#06x} signal={signal} {fields}\n");
        if let Err(cause) = (&self.0).write_all(line.as_bytes()) {
            front.report(format_args!("OMPRTL_SIM_PACKET_LOG: {cause}"));
            front.abort();
        }
    }
}

fn dispatch_fields(front: &impl FrontEnd, agent: &Agent, packet: &Packet) -> String {
    let object = packet.kernel_object();
    let name = front.kernel_name(object).unwrap_or("?".to_owned());
    let size = descriptor_at(front, object).map_or(0, |descriptor| descriptor.kernarg_size());
    let span = Span::new(front, agent, packet.kernarg_address(), size.into(), false)
        .filter(|span| span.mapping.is_some());
    // SAFETY: the span is this long, and nothing writes the arguments of a submitted packet.
    let bytes = span.map_or(&[][..], |span| unsafe {
        std::slice::from_raw_parts(span.host, size as usize)
    });
    let arguments: Vec<_> = bytes
        .chunks(8)
        .map(|bytes| argument(front, bytes))
        .collect();
    let ([wx, wy, wz], [gx, gy, gz]) = (packet.workgroup_size(), packet.grid_size());
    format!(
        "kernel={name} dimensions={} workgroup={wx}x{wy}x{wz} grid={gx}x{gy}x{gz} lds={} stack={} arguments={}",
        packet.dimensions(),
        packet.group_segment_size(),
        packet.private_segment_size(),
        arguments.join(",")
    )
}

/// A word in hexadecimal, or the kind of memory that it points to.
fn argument(front: &impl FrontEnd, bytes: &[u8]) -> String {
    let word = bytes
        .iter()
        .rev()
        .fold(0, |word, &byte| word << 8 | u64::from(byte));
    match front.mapping_at(word).filter(|mapping| mapping.is_live()) {
        Some(mapping) if mapping.is_locked() => "locked".to_owned(),
        Some(mapping) if mapping.is_on_host() => "pinned".to_owned(),
        Some(_) => "device".to_owned(),
        None => format!("{word:x}"),
    }
}
