//! Says what the address of a memory fault means in the program's terms.
//!
//! A GPU gives only the page. An address at the start of one therefore stands for all of it, and
//! each variable there is named.

use std::ops::Range;

use omprtl_amdgpu::source::Name;

use crate::abi::Item;
use crate::mapping::Table;

const PAGE: u64 = 4096;
/// An index can be wrong by a lot, but past this distance a name would be a guess.
const REACH_OF_A_MAPPING: u64 = 1 << 20;
/// The length of an array that was never mapped is unknown.
const REACH_OF_A_POINTER: u64 = 1 << 30;
const MOST_NAMES: usize = 4;

/// Of those at one distance, the first is the likeliest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    /// A pointer that the kernel got with its host value.
    Unmapped,
    DeviceCopy,
    Removed,
    /// The host side of a mapping.
    HostCopy,
}

struct Candidate {
    suspect: Suspect,
    name: Name,
    start: u64,
    size: u64,
}

impl Candidate {
    /// How far it lies from the bytes that may have been accessed, if it is near enough to be meant.
    fn distance(&self, accessed: &Range<u64>) -> Option<u64> {
        let before = (self.start + 1).saturating_sub(accessed.end);
        let after = (accessed.start + 1).saturating_sub(self.start + self.size);
        let is_near = match self.suspect {
            Suspect::Unmapped => before < PAGE && after <= REACH_OF_A_POINTER,
            Suspect::HostCopy | Suspect::Removed => before + after == 0,
            Suspect::DeviceCopy => before + after <= REACH_OF_A_MAPPING,
        };
        is_near.then_some(before + after)
    }
}

fn candidates<'a>(table: &'a Table, unmapped: &'a [Item]) -> impl Iterator<Item = Candidate> + 'a {
    let candidate = |suspect, name, start, size: usize| Candidate {
        suspect,
        name,
        start,
        size: size as u64,
    };
    let pointers = (unmapped.iter())
        .map(move |item| candidate(Suspect::Unmapped, item.name, item.begin as u64, 1));
    let mappings = table.mappings().flat_map(move |mapping| {
        let sides = [
            (Suspect::DeviceCopy, mapping.device),
            (Suspect::HostCopy, mapping.begin as u64),
        ];
        sides.map(|(suspect, start)| candidate(suspect, mapping.name, start, mapping.size()))
    });
    let removed = (table.lately_removed())
        .map(move |old| candidate(Suspect::Removed, old.name, old.device, old.size));
    pointers.chain(mappings).chain(removed)
}

pub fn explain(address: u64, table: &Table, unmapped: &[Item], is_fortran: bool) -> String {
    if address < PAGE {
        return "The kernel used a null pointer. A pointer inside mapped data becomes null if its \
                array section is empty and points at nothing that is mapped."
            .to_owned();
    }
    let (address, is_page) = (address.min(u64::MAX - PAGE), address.is_multiple_of(PAGE));
    let accessed = address..address + if is_page { PAGE } else { 1 };
    let mut near: Vec<_> = candidates(table, unmapped)
        .filter_map(|one| Some(((one.distance(&accessed)?, one.suspect), one)))
        .collect();
    near.sort_by_key(|(rank, _)| *rank);
    let member = if is_fortran { "s%p" } else { "s.p[0:n]" };
    let Some(&(best @ (distance, suspect), ref first)) = near.first() else {
        return format!(
            "The address is near no mapped variable. If it is a host pointer inside a structure or an \
             array of pointers, map what it points at as well, as in map(tofrom: {member})."
        );
    };
    let equals = near
        .iter()
        .take_while(|(rank, _)| *rank == best)
        .map(|(_, one)| one.name);
    let mut names: Vec<_> = equals.take(MOST_NAMES).collect();
    names.dedup_by_key(|name| name.known());
    let quoted = names
        .iter()
        .map(|name| name.quoted())
        .collect::<Vec<_>>()
        .join(" or ");
    let (size, offset) = (first.size, address.wrapping_sub(first.start) as i64);
    let sized = if names.len() == 1 {
        format!("{quoted} ({size} bytes)")
    } else {
        quoted.clone()
    };
    let at = |preposition: &str| match (is_page, distance) {
        (true, 0) => "The fault is in the page of".to_owned(),
        (true, _) => format!("The fault is in a page at offset {offset} from"),
        (false, _) => format!("The address is at offset {offset} {preposition}"),
    };
    match suspect {
        Suspect::Unmapped => {
            let sections: Vec<_> = names
                .iter()
                .map(|&name| whole_section(name, is_fortran))
                .collect();
            let length = if is_fortran {
                ""
            } else {
                ", where n is the number of elements"
            };
            format!(
                "{} the host pointer in {quoted}, which was never mapped. Add map(tofrom: {}) to the construct{length}.",
                at("from"),
                sections.join(", ")
            )
        }
        Suspect::HostCopy => format!(
            "{} the host's copy of {sized}, not the device's. The kernel reached it through a host \
             pointer: map what that pointer points at, as in map({member}).",
            at("in")
        ),
        Suspect::Removed => format!(
            "{} {sized}, which is no longer mapped. Keep it mapped for as long as its device address is in use.",
            at("in")
        ),
        Suspect::DeviceCopy if distance == 0 => format!(
            "{} {sized}. Check the index, and the bounds of the array section. If nothing has written \
             it on the device, map it with 'to' or 'tofrom', or send it with 'target update to'.",
            at("in")
        ),
        Suspect::DeviceCopy => format!(
            "{} {quoted}, outside its {size} mapped bytes. Check the index, and the bounds of the array section.",
            at("from")
        ),
    }
}

/// How a map clause names all that a pointer points at.
fn whole_section(pointer: Name, is_fortran: bool) -> String {
    let expression = pointer.known().unwrap_or_else(|| "p".to_owned());
    // An empty section, as in map(rows[i][0:0]), is the pointer before its last bracket.
    let pointer = match expression.rsplit_once('[') {
        Some((pointer, last)) if last.contains(':') => pointer,
        _ => &expression,
    };
    if is_fortran {
        pointer.to_owned()
    } else {
        format!("{pointer}[0:n]")
    }
}
