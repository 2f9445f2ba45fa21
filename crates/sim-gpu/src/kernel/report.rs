//! A report about a kernel, as text for people and as a line of JSON for tools.

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::io::Write;

use serde_json::json;

use crate::FrontEnd;

pub struct Report {
    /// Names the kind of fault, for tools.
    pub rule: &'static str,
    pub title: String,
    pub agent: String,
    /// Labelled lines.
    pub details: Vec<(&'static str, String)>,
    /// The user's files and lines, each with its label. The first is the one to blame.
    pub places: Vec<(String, u32, &'static str)>,
}

impl Report {
    pub fn add(&mut self, label: &'static str, text: impl Into<String>) -> &mut Self {
        self.details.push((label, text.into()));
        self
    }

    /// The same for two reports of one fault, whichever threads met it in whichever order.
    pub fn identity(&self) -> String {
        let mut places: Vec<_> = self
            .places
            .iter()
            .map(|(file, line, _)| format!("{file}:{line}"))
            .collect();
        places.sort();
        let unplaced = self
            .details
            .iter()
            .filter(|detail| places.is_empty() && matches!(detail.0, "kernel" | "source"));
        format!("{} {places:?} {:?}", self.title, Vec::from_iter(unplaced))
    }

    pub fn text(&self) -> String {
        let line = |(label, value): &(&str, String)| {
            format!(
                "\n  {:8} {}",
                format!("{label}:"),
                value.replace('\n', "\n           ")
            )
        };
        format!(
            "{} on {}{}",
            self.title,
            self.agent,
            self.details.iter().map(line).collect::<String>()
        )
    }

    /// Prints it as an error, and adds it to `OMPRTL_CHECK_REPORTS`.
    pub fn issue(&self, front: &impl FrontEnd) {
        let text = self.text();
        front.report(&text);
        let Some(path) = &front.machine().config.reports else {
            return;
        };
        let place = |(file, line, label): &(String, u32, &str)| json!({"file": file, "line": line, "message": label});
        let locations: Vec<_> = self.places.iter().map(place).collect();
        let line = json!({"rule": self.rule, "level": "error", "title": self.title, "text": text, "locations": locations});
        let file = File::options().append(true).create(true).open(path);
        // One write, since several processes may be appending.
        if let Err(cause) = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        {
            crate::report::print(format_args!(
                "cannot add the report to {}: {cause}",
                path.display()
            ));
        }
    }
}

type Describe = unsafe extern "C" fn(*const c_void, *mut c_char, usize) -> usize;

/// The offload runtime's way to name the variable at a device address, if it has one.
#[derive(Clone, Copy)]
pub struct VariableNames(Option<Describe>);

impl VariableNames {
    /// Takes the dynamic loader's lock, which a thread that waits for a kernel may hold.
    pub fn find() -> Self {
        const NAME: &CStr = c"omprtl_describe_device_address";
        // SAFETY: the name is a C string, and omprtl's libomptarget exports it with this type.
        Self(unsafe {
            std::mem::transmute::<*mut c_void, Option<Describe>>(libc::dlsym(
                libc::RTLD_DEFAULT,
                NAME.as_ptr(),
            ))
        })
    }

    pub fn at(self, address: u64) -> Option<String> {
        let mut text = [0u8; 2048];
        // SAFETY: the function writes no more than the capacity that it is given.
        let length = unsafe {
            self.0?(
                address as *const c_void,
                text.as_mut_ptr().cast(),
                text.len(),
            )
        };
        (length != 0)
            .then(|| String::from_utf8_lossy(&text[..length.min(text.len() - 1)]).into_owned())
    }
}
