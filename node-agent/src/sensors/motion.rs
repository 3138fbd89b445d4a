//! Distinguishes a hand on the mouse from a shaking desk.

use std::time::Duration;

use crate::uptime::Uptime;

/// Motion counts only if it reaches the threshold within this time, so that a sensor's slow drift never counts.
const WINDOW: Duration = Duration::from_secs(1);

/// One axis of one device. Only net movement counts, so jitter cancels out.
pub struct Axis {
    threshold: i64,
    position: i64,
    origin: i64,
    since: Uptime,
}

impl Axis {
    /// A mouse's axis. The threshold is half a millimetre at the usual 1,000 counts per inch.
    pub fn relative() -> Self {
        Self { threshold: 20, position: 0, origin: 0, since: Uptime::ZERO }
    }

    /// A touchpad's or tablet's axis. The threshold is a fiftieth of its range.
    pub fn absolute(position: i32, least: i32, most: i32) -> Self {
        let (position, width) = (position.into(), i64::from(most) - i64::from(least));
        Self { threshold: (width / 50).max(2), position, origin: position, since: Uptime::ZERO }
    }

    /// Records a relative movement, and returns whether the axis has moved far enough to count as a touch.
    pub fn moved_by(&mut self, distance: i32, now: Uptime) -> bool {
        self.moved_to(self.position.wrapping_add(distance.into()), now)
    }

    pub fn moved_to(&mut self, position: i64, now: Uptime) -> bool {
        if now > self.since + WINDOW {
            (self.origin, self.since) = (self.position, now);
        }
        self.position = position;
        position.wrapping_sub(self.origin).saturating_abs() >= self.threshold
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a mouse that makes these steps over and over, one each `pace` ms, is in a hand.
    fn is_a_hand(steps: &[i32], pace: u64) -> bool {
        let (mut axis, times) =
            (Axis::relative(), (0..1000).map(|n| Duration::from_millis(n * pace)));
        steps.iter().cycle().zip(times).any(|(&step, time)| axis.moved_by(step, time))
    }

    #[test]
    fn jitter_and_creep_are_nobody_and_a_slow_hand_is_somebody() {
        assert!(!is_a_hand(&[3, -2, 1, -3, 1], 8));
        assert!(!is_a_hand(&[1], 200));
        assert!(is_a_hand(&[1], 30));
        assert!(is_a_hand(&[-20], 5000));
    }

    #[test]
    fn a_tablet_is_measured_against_its_width() {
        let mut axis = Axis::absolute(16_000, 0, 32_767);
        assert!(!axis.moved_to(16_300, Duration::from_secs(5)));
        assert!(axis.moved_to(17_000, Duration::from_secs(9)));
    }
}
