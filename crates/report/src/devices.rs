//! What `devices` prints.

use serde_json::json;

use crate::table;

#[derive(Clone, Debug)]
pub struct Device {
    /// As `--backend` takes it.
    pub backend: String,
    /// The device's own, or why there is none.
    pub name: Result<String, String>,
}

pub fn text(devices: &[Device]) -> String {
    let header = ["back end", "status", "device, or what it needs"];
    let row = |Device { backend, name }: &Device| match name {
        Ok(name) => vec![backend.clone(), "found".to_owned(), name.clone()],
        Err(why) => vec![backend.clone(), "missing".to_owned(), why.clone()],
    };
    let rows: Vec<_> = devices.iter().map(row).collect();
    table::render(&header, &rows, header.len())
}

pub fn json_lines(devices: &[Device]) -> String {
    let objects = devices.iter().map(|Device { backend, name }| match name {
        Ok(name) => json!({ "backend": backend, "found": true, "device": name }),
        Err(why) => json!({ "backend": backend, "found": false, "error": why }),
    });
    objects.map(|object| format!("{object}\n")).collect()
}
