//! Records when a keyboard or mouse was last touched. Nothing else about an input event is kept.

use std::{
    collections::HashMap,
    fs,
    future::{pending, poll_fn},
    io, mem,
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
    task::{self, Poll, ready},
    time::Duration,
};

use anyhow::Context;
use evdev::{
    AbsoluteAxisCode, EventSummary, InputEvent, KeyCode, PropType, RelativeAxisCode,
    raw_stream::RawDevice,
};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use tokio::{io::unix::AsyncFd, time::sleep};

use super::{motion::Axis, sensor::Sensor, uevents::Uevents};
use crate::{
    uptime::{self, Uptime},
    waiting::awaitable,
};

/// After a touch the devices are left unread for this long, so that a moving mouse does not trigger a thousand verdicts a second.
const READ_PAUSE: Duration = Duration::from_secs(1);

pub struct Devices {
    /// The device directory and its hotplug events. `None` if the agent is not allowed to read input devices.
    source: Option<(PathBuf, Uevents)>,
    /// The devices by inode, since names are reused. A device that people do not operate is listed as `None`, and is not kept
    /// open.
    known: HashMap<u64, Option<Device>>,
    touched: Option<Uptime>,
}

impl Sensor for Devices {
    const FAILURE: (&'static str, &'static str) = ("InputUnavailable", "read the input devices");
    type Setting = Option<PathBuf>;
    type Reading = Option<Uptime>;

    async fn open(directory: &Option<PathBuf>) -> anyhow::Result<Self> {
        let mut devices = Self { source: None, known: HashMap::new(), touched: None };
        if let Some(directory) = directory {
            devices.source = Some((directory.clone(), Uevents::of("input")?));
            scan(directory, &mut devices.known)?;
        }
        Ok(devices)
    }

    async fn read(&mut self) -> anyhow::Result<Option<Uptime>> {
        Ok(self.touched)
    }

    async fn change(&mut self) -> anyhow::Result<()> {
        let Some((directory, plugs)) = &self.source else { return pending().await };
        if let Some(touched) = self.touched {
            sleep((touched + READ_PAUSE).saturating_sub(uptime::now())).await;
        }
        loop {
            tokio::select! {
                biased;
                touch = poll_fn(|context| poll_touch(&mut self.known, context)) => break touch?,
                plugged = plugs.next() => plugged?,
            }
            scan(directory, &mut self.known)?;
        }
        self.touched = Some(uptime::now());
        Ok(())
    }
}

fn scan(directory: &Path, known: &mut HashMap<u64, Option<Device>>) -> anyhow::Result<()> {
    let mut earlier = mem::take(known);
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"event") {
            let device =
                earlier.remove(&entry.ino()).map_or_else(|| Device::open(&entry.path()), Ok);
            match device {
                Err(error) if is_unplugged(&error) => {}
                device => {
                    let device = device.with_context(|| entry.file_name().display().to_string())?;
                    known.insert(entry.ino(), device);
                }
            }
        }
    }
    Ok(())
}

/// Reads the pending events of every device, and is ready if any event was a touch.
fn poll_touch(
    known: &mut HashMap<u64, Option<Device>>,
    context: &mut task::Context<'_>,
) -> Poll<io::Result<()>> {
    let mut touched = false;
    for slot in known.values_mut() {
        let Some(device) = slot else { continue };
        match device.poll_drain(context, &mut touched) {
            Poll::Ready(error) if is_unplugged(&error) => *slot = None,
            Poll::Ready(error) => return Poll::Ready(Err(error)),
            Poll::Pending => {}
        }
    }
    if touched { Poll::Ready(Ok(())) } else { Poll::Pending }
}

fn is_unplugged(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NODEV | Errno::NOENT | Errno::NXIO))
}

struct Device {
    events: AsyncFd<RawDevice>,
    axes: Axes,
}

/// The axes of a pointing device. The axes of other devices are ignored.
#[derive(Default)]
struct Axes {
    relative: HashMap<RelativeAxisCode, Axis>,
    absolute: HashMap<AbsoluteAxisCode, Axis>,
}

impl Device {
    /// Returns `None` for an accelerometer, and for a device with no key or button, such as an audio jack or a lid switch.
    fn open(path: &Path) -> io::Result<Option<Self>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device = RawDevice::from_fd(rustix::fs::open(path, flags, Mode::empty())?)?;
        let keys = device.supported_keys().filter(|keys| keys.iter().next().is_some());
        let Some(keys) = keys.filter(|_| !device.properties().contains(PropType::ACCELEROMETER))
        else {
            return Ok(None);
        };

        let mut axes = Axes::default();
        if keys.contains(KeyCode::BTN_LEFT) || keys.contains(KeyCode::BTN_TOUCH) {
            let planar = [RelativeAxisCode::REL_X, RelativeAxisCode::REL_Y];
            axes.relative.extend(planar.map(|code| (code, Axis::relative())));
            for (code, range) in device.get_absinfo()? {
                if matches!(code, AbsoluteAxisCode::ABS_X | AbsoluteAxisCode::ABS_Y) {
                    let axis = Axis::absolute(range.value(), range.minimum(), range.maximum());
                    axes.absolute.insert(code, axis);
                }
            }
        }
        Ok(Some(Self { events: awaitable(device)?, axes }))
    }

    /// Reads all pending events, and sets `touched` if any was a touch. Is ready only when the device fails.
    fn poll_drain(
        &mut self,
        context: &mut task::Context<'_>,
        touched: &mut bool,
    ) -> Poll<io::Error> {
        loop {
            let mut readable = match ready!(self.events.poll_read_ready_mut(context)) {
                Ok(readable) => readable,
                Err(error) => return Poll::Ready(error),
            };
            let reading = readable.try_io(|device| {
                let now = uptime::now();
                for event in device.get_mut().fetch_events()? {
                    *touched |= self.axes.is_a_touch(event, now);
                }
                Ok(())
            });
            if let Ok(Err(error)) = reading {
                return Poll::Ready(error);
            }
        }
    }
}

impl Axes {
    fn is_a_touch(&mut self, event: InputEvent, now: Uptime) -> bool {
        match event.destructure() {
            EventSummary::Key(..)
            | EventSummary::RelativeAxis(
                _,
                RelativeAxisCode::REL_WHEEL | RelativeAxisCode::REL_HWHEEL,
                _,
            ) => true,
            EventSummary::RelativeAxis(_, code, distance) => {
                self.relative.get_mut(&code).is_some_and(|axis| axis.moved_by(distance, now))
            }
            EventSummary::AbsoluteAxis(_, code, position) => {
                self.absolute.get_mut(&code).is_some_and(|axis| axis.moved_to(position.into(), now))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use evdev::{EventType, SwitchCode};

    use super::*;

    #[test]
    fn keys_and_the_wheel_count_at_once_and_switches_and_foreign_axes_never() {
        let cases = [
            (EventType::KEY, KeyCode::KEY_A.0, true),
            (EventType::KEY, KeyCode::BTN_LEFT.0, true),
            (EventType::RELATIVE, RelativeAxisCode::REL_WHEEL.0, true),
            (EventType::SWITCH, SwitchCode::SW_HEADPHONE_INSERT.0, false),
            (EventType::ABSOLUTE, AbsoluteAxisCode::ABS_Z.0, false),
            (EventType::LED, 0, false),
        ];
        for (kind, code, expected) in cases {
            let event = InputEvent::new(kind.0, code, 1);
            assert_eq!(Axes::default().is_a_touch(event, Uptime::ZERO), expected, "{event:?}");
        }
    }
}
