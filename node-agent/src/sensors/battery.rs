//! Whether the desktop runs on a battery.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{sensor::Sensor, uevents::Uevents};

pub struct Supplies {
    directory: PathBuf,
    changes: Uevents,
}

impl Sensor for Supplies {
    const FAILURE: (&'static str, &'static str) = ("BatteryUnreadable", "read the power supplies");
    type Setting = PathBuf;
    type Reading = bool;

    async fn open(directory: &PathBuf) -> anyhow::Result<Self> {
        Ok(Self { directory: directory.clone(), changes: Uevents::of("power_supply")? })
    }

    async fn read(&mut self) -> anyhow::Result<bool> {
        Ok(on_battery(&self.directory)?)
    }

    async fn change(&mut self) -> anyhow::Result<()> {
        Ok(self.changes.next().await?)
    }
}

fn on_battery(directory: &Path) -> io::Result<bool> {
    let supplies = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        supplies => supplies?,
    };
    let [mut has_mains, mut plugged_in, mut has_battery, mut discharging] = [false; 4];
    for supply in supplies {
        let supply = supply?.path();
        // A supply has files only for the attributes that it supports.
        let attribute = |name| fs::read_to_string(supply.join(name)).unwrap_or_default();
        // A wireless mouse has a battery too.
        if attribute("scope").trim() == "Device" {
            continue;
        }
        match attribute("type").trim() {
            "Battery" | "UPS" => {
                has_battery = true;
                discharging |= attribute("status").trim() == "Discharging";
            }
            kind => {
                has_mains |= kind == "Mains";
                plugged_in |= !matches!(attribute("online").trim(), "" | "0");
            }
        }
    }
    // The adapter reports being unplugged at once, while the battery reports discharging only some seconds later.
    Ok(has_battery && !plugged_in && (has_mains || discharging))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each supply is its attributes, as in `type=Mains online=1`.
    fn is_on_battery(supplies: &[&str]) -> bool {
        let directory = tempfile::tempdir().unwrap();
        for (index, attributes) in supplies.iter().enumerate() {
            let supply = directory.path().join(index.to_string());
            fs::create_dir(&supply).unwrap();
            for (name, value) in attributes.split(' ').map(|pair| pair.split_once('=').unwrap()) {
                fs::write(supply.join(name), format!("{value}\n")).unwrap();
            }
        }
        on_battery(directory.path()).unwrap()
    }

    #[test]
    fn only_the_systems_own_battery_counts_and_only_unplugged() {
        let (full, draining) = ("type=Battery status=Full", "type=Battery status=Discharging");
        let (on, off) = ("type=Mains online=1", "type=Mains online=0");
        let cases: [(&[&str], bool); 8] = [
            (&[], false),
            (&["type=Battery scope=Device status=Discharging"], false),
            (&[off], false),
            (&[draining, on], false),
            (&[full, off, "type=USB online=1"], false),
            (&[full, off], true),
            (&[draining], true),
            (&["type=UPS scope=System status=Discharging"], true),
        ];
        for (supplies, expected) in cases {
            assert_eq!(is_on_battery(supplies), expected, "{supplies:?}");
        }
    }
}
