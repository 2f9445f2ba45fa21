//! Says what the address of a memory fault means in the program's terms.

use crate::abi::Item;
use crate::mapping::Table;
use crate::source::Name;

const PAGE: u64 = 4096;
/// An index can be wrong by a lot, but past this distance a name would be a guess.
const REACH_OF_A_MAPPING: u64 = 1 << 20;
/// The length of an array that was never mapped is unknown.
const REACH_OF_A_POINTER: u64 = 1 << 30;

enum Suspect {
    /// A pointer that the kernel got with its host value.
    Unmapped,
    /// The host side of a mapping.
    HostCopy,
    DeviceCopy,
    Removed,
}

struct Candidate {
    suspect: Suspect,
    name: Name,
    start: u64,
    size: u64,
}

impl Candidate {
    /// How far the address lies outside, if it is near enough to be meant.
    fn distance(&self, address: u64) -> Option<u64> {
        let before = self.start.saturating_sub(address);
        let after = (address + 1).saturating_sub(self.start + self.size);
        let is_near = match self.suspect {
            // Hardware reports the page, not the byte.
            Suspect::Unmapped => before < PAGE && after <= REACH_OF_A_POINTER,
            Suspect::HostCopy | Suspect::Removed => before + after == 0,
            Suspect::DeviceCopy => before + after <= REACH_OF_A_MAPPING,
        };
        is_near.then_some(before + after)
    }
}

pub fn explain(address: u64, table: &Table, unmapped: &[Item]) -> String {
    if address < PAGE {
        return "The kernel used a null pointer. A pointer inside mapped data becomes null if its \
                array section is empty and points at nothing that is mapped."
            .to_owned();
    }
    let candidate = |suspect, name, start, size: usize| Candidate {
        suspect,
        name,
        start,
        size: size as u64,
    };
    let pointers = unmapped
        .iter()
        .map(|item| candidate(Suspect::Unmapped, item.name, item.begin as u64, 1));
    let mappings = table.mappings().flat_map(|mapping| {
        let sides = [
            (Suspect::DeviceCopy, mapping.device),
            (Suspect::HostCopy, mapping.begin as u64),
        ];
        sides.map(|(suspect, start)| candidate(suspect, mapping.name, start, mapping.size()))
    });
    let removed = table
        .lately_removed()
        .map(|old| candidate(Suspect::Removed, old.name, old.device, old.size));
    let near = pointers
        .chain(mappings)
        .chain(removed)
        .filter_map(|one| Some((one.distance(address.min(u64::MAX - 1))?, one)));
    let Some((
        distance,
        Candidate {
            suspect,
            name,
            start,
            size,
        },
    )) = near.min_by_key(|(distance, _)| *distance)
    else {
        return "The address is near no mapped variable. If it is a host pointer inside a structure or an \
                array of pointers, map what it points at as well, as in map(tofrom: s.p[0:n])."
            .to_owned();
    };
    let (offset, quoted) = (address.wrapping_sub(start) as i64, name.quoted());
    match suspect {
        Suspect::Unmapped => {
            let expression = name.known().unwrap_or_else(|| "p".to_owned());
            let pointer = expression.split('[').next().unwrap_or_default();
            format!(
                "The address is at offset {offset} from the host pointer in {quoted}, which was never mapped. \
                 Add map(tofrom: {pointer}[0:n]) to the construct, where n is the number of elements."
            )
        }
        Suspect::HostCopy => format!(
            "The address is at offset {offset} in the host's copy of {quoted} ({size} bytes), not in the device's. \
             The kernel reached it through a host pointer: map that pointer's section, as in map(s.p[0:n])."
        ),
        Suspect::Removed => format!(
            "The address is at offset {offset} in {quoted} ({size} bytes), which is no longer mapped. \
             Keep it mapped for as long as its device address is in use."
        ),
        Suspect::DeviceCopy if distance == 0 => format!(
            "The address is at offset {offset} in {quoted} ({size} bytes). If nothing has written it on \
             the device, map it with 'to' or 'tofrom', or send it with 'target update to'."
        ),
        Suspect::DeviceCopy => format!(
            "The address is at offset {offset} from {quoted}, outside its {size} mapped bytes. \
             Check the index, and the bounds of the array section."
        ),
    }
}
