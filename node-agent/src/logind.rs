//! Who is at the desktop, as systemd-logind tells it. No user's name is kept.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::time::{sleep, timeout};
use zbus::{
    Connection, MatchRule, MessageStream,
    message::Type,
    zvariant::{OwnedObjectPath, OwnedValue},
};

use crate::verdict::Presence;

const LOGIND: &str = "org.freedesktop.login1";
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Logind sends no signal when a session turns to closing because something of
/// it lingers. Looking again delays only lending, never giving back.
const LOGOUT_CHECK: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Bus(#[from] zbus::Error),
    #[error("it gave no answer within {ANSWER_LIMIT:?}")]
    Silent(#[from] tokio::time::error::Elapsed),
    #[error("the system bus closed the connection")]
    Closed,
}

/// A reading at once, and another whenever it may have changed.
pub fn presence() -> impl Stream<Item = Presence> {
    stream::unfold((None, Duration::ZERO), async |(mut logind, pause)| {
        sleep(pause).await;
        Some(match next_reading(&mut logind).await {
            Ok(presence) => (presence, (logind, Duration::ZERO)),
            Err(error) => {
                let cause = format!("Cannot ask logind who is logged in: {error}");
                (Presence::Unknown { cause }, (None, RETRY_PAUSE))
            }
        })
    })
}

async fn next_reading(logind: &mut Option<Logind>) -> Result<Presence, Error> {
    let logind = if let Some(logind) = logind {
        logind.change().await?;
        logind
    } else {
        logind.insert(timeout(ANSWER_LIMIT, Logind::connect()).await??)
    };
    logind.occupied = timeout(ANSWER_LIMIT, logind.anyone_logged_in()).await??;
    Ok(if logind.occupied { Presence::LoggedIn } else { Presence::Nobody })
}

struct Logind {
    bus: Connection,
    /// Rung by every signal. The signals are drained by a task of their own,
    /// since a full queue of them would hold up the bus's answers.
    changes: tokio::sync::watch::Receiver<()>,
    occupied: bool,
}

impl Logind {
    /// Subscribes before anything is read, so that no login falls between the two.
    async fn connect() -> zbus::Result<Self> {
        let bus = Connection::system().await?;
        let signal = || MatchRule::builder().msg_type(Type::Signal);
        let sessions = signal().sender(LOGIND)?.path_namespace("/org/freedesktop/login1")?;
        let restarts = signal().member("NameOwnerChanged")?.arg(0, LOGIND)?;
        let mut signals = stream::select(
            MessageStream::for_match_rule(sessions.build(), &bus, None).await?,
            MessageStream::for_match_rule(restarts.build(), &bus, None).await?,
        );
        let (bell, changes) = tokio::sync::watch::channel(());
        tokio::spawn(async move {
            while let Some(Some(Ok(_))) = tokio::select! {
                signal = signals.next() => Some(signal),
                () = bell.closed() => None,
            } {
                bell.send_replace(());
            }
        });
        Ok(Self { bus, changes, occupied: false })
    }

    async fn change(&mut self) -> Result<(), Error> {
        tokio::select! {
            changed = self.changes.changed() => changed.map_err(|_| Error::Closed),
            () = sleep(LOGOUT_CHECK), if self.occupied => Ok(()),
        }
    }

    async fn anyone_logged_in(&self) -> zbus::Result<bool> {
        let (path, manager) = ("/org/freedesktop/login1", "org.freedesktop.login1.Manager");
        let listed = self.bus.call_method(Some(LOGIND), path, Some(manager), "ListSessions", &());
        let sessions: Vec<(String, u32, String, String, OwnedObjectPath)> =
            listed.await?.body().deserialize()?;
        for (.., session) in &sessions {
            match tokio::try_join!(self.property(session, "Class"), self.property(session, "State"))
            {
                Ok((class, state)) if is_a_person(&class, &state) => return Ok(true),
                Err(error) if !has_vanished(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }

    async fn property(&self, session: &OwnedObjectPath, name: &str) -> zbus::Result<String> {
        let (properties, wanted) =
            ("org.freedesktop.DBus.Properties", ("org.freedesktop.login1.Session", name));
        let answer = self.bus.call_method(Some(LOGIND), session, Some(properties), "Get", &wanted);
        Ok(answer.await?.body().deserialize::<OwnedValue>()?.try_into()?)
    }
}

/// The login screen, cron jobs and users' service managers have sessions of
/// other classes, and what `tmux` leaves behind is closing.
fn is_a_person(class: &str, state: &str) -> bool {
    class.starts_with("user") && state != "closing"
}

fn has_vanished(error: &zbus::Error) -> bool {
    matches!(error, zbus::Error::MethodError(name, ..) if name.ends_with(".UnknownObject"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_sessions_of_the_user_classes_are_people() {
        for (class, state) in [("user", "opening"), ("user", "online"), ("user-early", "active")] {
            assert!(is_a_person(class, state), "{class} {state}");
        }
        for class in ["greeter", "lock-screen", "background", "manager"] {
            assert!(!is_a_person(class, "active"), "{class}");
        }
        assert!(!is_a_person("user", "closing"));
    }
}
