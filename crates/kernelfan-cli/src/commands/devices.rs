//! `kernelfan devices`.

use anyhow::Result;
use serde_json::Value;

use crate::args::GlobalOptions;
use crate::exit::ExitStatus;
use crate::render::table::{Format, Table};
use crate::render::terminal;
use crate::render::terminal::{BOLD, say};

pub(crate) fn run(options: &GlobalOptions) -> Result<ExitStatus> {
    let survey = kernelfan_gpu::survey();
    let Value::Array(devices) = serde_json::to_value(&survey.devices)? else {
        unreachable!("a list is an array")
    };
    let properties = |device: &Value| device.as_object().cloned().unwrap_or_default();
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, Into::into)
    };
    match options.format {
        Format::Json => terminal::print_json(
            &serde_json::json!({ "version": 1, "devices": devices, "notes": survey.notes }),
        )?,
        Format::Human => {
            for (device, described) in survey.devices.iter().zip(&devices) {
                say!("{BOLD}{}{BOLD:#}", device.name);
                for (key, value) in
                    properties(described).iter().filter(|(key, value)| *key != "name" && !value.is_null())
                {
                    let size = value
                        .as_u64()
                        .filter(|_| key == "memory")
                        .map(|bytes| format!("{} ({bytes} bytes)", bytesize::ByteSize(bytes)));
                    say!("  {key:40}{}", size.unwrap_or_else(|| text(value)));
                }
            }
            survey.notes.iter().for_each(|note| say!("{note}"));
            if devices.is_empty() {
                say!("No driver reports a device. Building needs none.");
            }
        }
        format => {
            let keys = devices.first().map(properties).unwrap_or_default();
            let mut table = Table::new(&keys.keys().map(String::as_str).collect::<Vec<_>>());
            devices.iter().for_each(|device| table.push(properties(device).values().map(text)));
            table.print(format);
        }
    }
    Ok(ExitStatus::Success)
}
