//! Detects jumps of the clock. A wake from sleep counts as activity, and setting the clock shifts the opening hours.

use std::{io, os::fd::OwnedFd, time::Duration};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::unix::AsyncFd;

use super::sensor::Sensor;
use crate::{
    uptime::{self, Uptime},
    waiting::awaitable,
};

/// A smaller gap between the boot clock and the monotonic clock may come just from reading one after the other.
const SHORTEST_SLEEP: Duration = Duration::from_millis(250);

pub struct Clock {
    jump: AsyncFd<OwnedFd>,
    slept: Duration,
    woke: Option<Uptime>,
}

impl Sensor for Clock {
    const FAILURE: (&'static str, &'static str) = ("ClockUnavailable", "watch the clock");
    type Setting = ();
    /// The time of the last wake from sleep.
    type Reading = Option<Uptime>;

    async fn open((): &()) -> anyhow::Result<Self> {
        Ok(Self { jump: next_jump()?, slept: uptime::slept(), woke: None })
    }

    async fn read(&mut self) -> anyhow::Result<Option<Uptime>> {
        let slept = uptime::slept();
        if slept > self.slept + SHORTEST_SLEEP {
            (self.slept, self.woke) = (slept, Some(uptime::now()));
        }
        Ok(self.woke)
    }

    async fn change(&mut self) -> anyhow::Result<()> {
        self.jump.readable().await?.retain_ready();
        self.jump = next_jump()?;
        Ok(())
    }
}

/// Returns a timer that never expires, and that the kernel cancels when the clock jumps.
fn next_jump() -> io::Result<AsyncFd<OwnedFd>> {
    let timer =
        timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
    let never = Timespec { tv_sec: i64::MAX, tv_nsec: 0 };
    let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
    let setting = Itimerspec { it_interval: Timespec::default(), it_value: never };
    timerfd_settime(&timer, flags, &setting)?;
    awaitable(timer)
}
