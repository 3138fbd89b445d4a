//! The one pure function that says whether the desktop is idle.

use std::time::Duration;

use gleaner_crds::{HostState, Mode, Terms, names::LOGGED_IN};

/// What the sensors say. Not knowing is an answer of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Nobody,
    LoggedIn,
    Unknown { cause: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Idle,
    LoggedIn,
    RecentlyUsed,
    NoPolicy,
    CannotTell { cause: String },
}

/// A verdict, with the terms under which it was reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub terms: Option<Terms>,
}

/// Judges a desktop at which nobody has been for `quiet_for`. Also gives the
/// time after which the verdict changes by itself, if it does.
pub fn judge(
    presence: &Presence,
    quiet_for: Duration,
    terms: Option<&Terms>,
) -> (Judgement, Option<Duration>) {
    let (verdict, changes_in) = match (presence, terms) {
        (Presence::Unknown { cause }, _) => (Verdict::CannotTell { cause: cause.clone() }, None),
        (Presence::LoggedIn, _) => (Verdict::LoggedIn, None),
        (Presence::Nobody, None) => (Verdict::NoPolicy, None),
        (Presence::Nobody, Some(terms)) => {
            match Duration::from(terms.idle_after.0).saturating_sub(quiet_for) {
                Duration::ZERO => (Verdict::Idle, None),
                rest => (Verdict::RecentlyUsed, Some(rest)),
            }
        }
    };
    (Judgement { verdict, terms: terms.cloned() }, changes_in)
}

impl Judgement {
    pub fn lends(&self) -> bool {
        self.verdict == Verdict::Idle && self.mode() == Some(Mode::Lend)
    }

    pub fn cordons(&self) -> bool {
        !self.lends() && self.mode() != Some(Mode::Observe)
    }

    fn mode(&self) -> Option<Mode> {
        self.terms.as_ref().map(|terms| terms.mode)
    }
}

impl Verdict {
    /// The state to report, with its reason and message. They name nobody.
    pub fn report(&self) -> (HostState, (&'static str, &str)) {
        match self {
            Self::Idle => (HostState::Idle, ("NobodyLoggedIn", "Nobody is logged in.")),
            Self::LoggedIn => (HostState::InUse, (LOGGED_IN, "Somebody is logged in.")),
            Self::RecentlyUsed => (
                HostState::InUse,
                ("RecentlyUsed", "The desktop has been free for less than its idleAfter."),
            ),
            Self::NoPolicy => {
                (HostState::Closed, ("NoPolicy", "No HostPolicy selects this desktop."))
            }
            Self::CannotTell { cause } => (HostState::Unknown, ("LogindUnavailable", cause)),
        }
    }
}

#[cfg(test)]
mod tests {
    use gleaner_crds::DurationField;

    use super::*;

    fn judged(presence: &Presence, quiet: u64, mode: Option<Mode>) -> (Judgement, Option<u64>) {
        let idle_after = DurationField("1m".parse().unwrap());
        let terms = mode.map(|mode| Terms { mode, idle_after });
        let (judgement, changes_in) = judge(presence, Duration::from_secs(quiet), terms.as_ref());
        (judgement, changes_in.map(|time| time.as_secs()))
    }

    #[test]
    fn only_an_idle_desktop_is_lent_and_only_observing_spares_the_cordon() {
        use {HostState::*, Mode::*};
        let blind = Presence::Unknown { cause: "no bus".into() };
        let cases = [
            // presence, quiet seconds, mode: state, lends, cordons
            (&Presence::Nobody, 60, Some(Lend), (Idle, true, false)),
            (&Presence::Nobody, 59, Some(Lend), (InUse, false, true)),
            (&Presence::LoggedIn, 60, Some(Lend), (InUse, false, true)),
            (&blind, 60, Some(Lend), (Unknown, false, true)),
            (&Presence::Nobody, 60, None, (Closed, false, true)),
            (&Presence::Nobody, 60, Some(Observe), (Idle, false, false)),
            (&Presence::LoggedIn, 0, Some(Observe), (InUse, false, false)),
        ];
        for (presence, quiet, mode, expected) in cases {
            let (judgement, _) = judged(presence, quiet, mode);
            let seen = (judgement.verdict.report().0, judgement.lends(), judgement.cordons());
            assert_eq!(seen, expected, "{presence:?} for {quiet} s under {mode:?}");
        }
    }

    #[test]
    fn a_recently_used_desktop_says_when_to_look_again() {
        assert_eq!(judged(&Presence::Nobody, 45, Some(Mode::Lend)).1, Some(15));
        assert_eq!(judged(&Presence::Nobody, 60, Some(Mode::Lend)).1, None);
    }
}
