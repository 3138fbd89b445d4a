//! The launchers of one attempt: what each has said, and the order that follows for all.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use gleaner_protocol::{
    AttemptId,
    broker::{Order, Peer, Roster, Stage},
    files,
};
use gleaner_store::{LogWriter, Store};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// How many connections of each purpose a host may hold at once. This leaves room for those that have been lost unnoticed.
const LINES: [usize; 3] = [4, 2 * files::MOST_CONNECTIONS, 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Orders,
    Files,
    Tasks,
}

pub struct Gang {
    pub attempt: AttemptId,
    state: Mutex<State>,
    /// None once the attempt is over.
    order: watch::Sender<Option<Order>>,
    log: tokio::sync::Mutex<Option<LogWriter>>,
    log_growth: watch::Sender<()>,
}

struct State {
    places: Vec<LauncherSlot>,
    opened: Instant,
    started: bool,
    until: Option<SystemTime>,
    first_ending: Option<Instant>,
    obstructed_since: Option<Instant>,
    store_fault: Option<String>,
}

struct LauncherSlot {
    name: String,
    /// Counts connections, so that a replaced one has no more say.
    connection: u64,
    address: Option<IpAddr>,
    stage: Option<Stage>,
    absent: Option<(Absent, Instant)>,
    /// By purpose.
    lines: [Arc<Semaphore>; 3],
}

/// The right to speak for one host.
#[derive(Clone, Copy)]
pub struct HostToken {
    pub host: usize,
    connection: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    /// It has not called since this operator began to expect it.
    Unheard,
    /// Its host closed the connection, so the host is there and the launcher may not be.
    HungUp,
    /// Its host stopped answering.
    Silent,
}

/// A gang at one moment.
#[derive(Clone, Debug, Default)]
pub struct GangStatus {
    pub launchers: Vec<LauncherStatus>,
    /// How long this operator has known of the attempt.
    pub age: Duration,
    /// The time since the hosts were told to end.
    pub ending_for: Option<Duration>,
    /// How long something has been in the way of the start.
    pub obstructed_for: Duration,
    /// Why the latest output was not stored, if it was not.
    pub store_fault: Option<String>,
}

#[derive(Clone, Debug)]
pub struct LauncherStatus {
    /// The launcher's last word.
    pub stage: Option<Stage>,
    /// Why it is not connected, and for how long.
    pub absent: Option<(Absent, Duration)>,
}

impl Gang {
    pub(super) fn new(attempt: AttemptId, hosts: &[String]) -> Self {
        let opened = Instant::now();
        let place = |name: &String| LauncherSlot {
            name: name.clone(),
            connection: 0,
            address: None,
            stage: None,
            absent: Some((Absent::Unheard, opened)),
            lines: LINES.map(|count| Arc::new(Semaphore::new(count))),
        };
        let places = hosts.iter().map(place).collect();
        let state = State {
            places,
            opened,
            started: false,
            until: None,
            first_ending: None,
            obstructed_since: None,
            store_fault: None,
        };
        Self {
            attempt,
            state: Mutex::new(state),
            order: watch::Sender::new(Some(Order::Wait)),
            log: tokio::sync::Mutex::default(),
            log_growth: watch::Sender::new(()),
        }
    }

    pub fn gang_status(&self) -> GangStatus {
        let state = self.state();
        let launcher = |place: &LauncherSlot| LauncherStatus {
            stage: place.stage.clone(),
            absent: place.absent.map(|(why, since)| (why, since.elapsed())),
        };
        GangStatus {
            launchers: state.places.iter().map(launcher).collect(),
            age: state.opened.elapsed(),
            ending_for: state.first_ending.map(|since| since.elapsed()),
            obstructed_for: state.obstructed_since.map(|since| since.elapsed()).unwrap_or_default(),
            store_fault: state.store_fault.clone(),
        }
    }

    /// This time was the operator's own, and counts against no host.
    pub fn discount_delay(&self, delay: Duration) {
        self.state().opened += delay;
    }

    pub fn set_obstructed(&self, obstructed: bool) {
        let since = &mut self.state().obstructed_since;
        *since = obstructed.then(|| since.unwrap_or_else(Instant::now));
    }

    /// When the first of its hosts has to be given back.
    pub fn set_until(&self, until: Option<SystemTime>) {
        self.change(|state| state.until = until);
    }

    /// Has every host end, though none has by itself.
    pub fn end(&self) {
        self.change(|state| *state.first_ending.get_or_insert_with(Instant::now));
    }

    pub(super) fn hosts(&self) -> usize {
        self.state().places.len()
    }

    /// A launcher that is frozen cannot call, so its time for that begins anew.
    pub fn restart_timeout(&self, host: usize) {
        if let Some((Absent::Unheard, since)) = &mut self.state().places[host].absent {
            *since = Instant::now();
        }
    }

    /// The right to one more connection, unless the host has too many.
    pub(super) fn line(&self, host: usize, purpose: Purpose) -> Option<OwnedSemaphorePermit> {
        self.state().places[host].lines[purpose as usize].clone().try_acquire_owned().ok()
    }

    /// Returns when the attempt is over.
    pub(super) async fn wait_until_dismissed(&self) {
        self.orders().wait_for(Option::is_none).await.ok();
    }

    pub(super) fn first_host(&self) -> String {
        self.state().places.first().map(|place| place.name.clone()).unwrap_or_default()
    }

    pub fn has_started(&self) -> bool {
        self.state().started
    }

    pub fn start(&self) {
        self.change(|state| state.started = true);
    }

    pub(super) fn dismiss(&self) {
        self.order.send_replace(None);
        self.log_growth.send_replace(());
    }

    pub(super) fn orders(&self) -> watch::Receiver<Option<Order>> {
        self.order.subscribe()
    }

    /// Changes when there is more output, or no more can come.
    pub fn log_growth(&self) -> watch::Receiver<()> {
        self.log_growth.subscribe()
    }

    pub(super) fn join(&self, host: usize, address: IpAddr) -> Option<HostToken> {
        self.change(|state| {
            let place = state.places.get_mut(host)?;
            place.connection += 1;
            (place.address, place.absent) = (Some(address), None);
            // Only an end cannot be taken back. The rest it is about to say again.
            place.stage.take_if(|stage| !matches!(stage, Stage::Ended(_)));
            Some(HostToken { host, connection: place.connection })
        })
    }

    pub(super) fn report(&self, ticket: HostToken, stage: Stage) {
        self.change(|state| {
            let has_ended = matches!(stage, Stage::Finishing | Stage::Ended(_));
            state.place(ticket)?.stage = Some(stage);
            has_ended.then(|| *state.first_ending.get_or_insert_with(Instant::now))
        });
    }

    pub(super) fn leave(&self, ticket: HostToken, why: Absent) {
        self.change(|state| {
            state.place(ticket).map(|place| place.absent = Some((why, Instant::now())))
        });
    }

    /// Stores output, and gives the log's length if the store took it.
    pub(super) async fn store_output(
        &self,
        store: &Store,
        offset: u64,
        bytes: &[u8],
    ) -> Option<u64> {
        let mut log = self.log.lock().await;
        let appended = async {
            let AttemptId { job_uid, serial, .. } = &self.attempt;
            let writer = match &mut *log {
                Some(writer) => writer,
                unopened => unopened.insert(store.log(job_uid, *serial).writer().await?),
            };
            writer.append(offset, bytes).await
        };
        let appended: object_store::Result<_> = appended.await;
        self.state().store_fault = appended.as_ref().err().map(ToString::to_string);
        self.log_growth.send_replace(());
        appended.ok()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        let next = state.order();
        self.order.send_if_modified(|order| match order {
            Some(order) if *order != next => {
                *order = next;
                true
            }
            _ => false,
        });
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn place(&mut self, ticket: HostToken) -> Option<&mut LauncherSlot> {
        self.places.get_mut(ticket.host).filter(|place| place.connection == ticket.connection)
    }

    fn order(&self) -> Order {
        let stages = || self.places.iter().map(|place| place.stage.as_ref());
        let is_preparing =
            stages().any(|stage| matches!(stage, Some(Stage::Preparing | Stage::Prepared)));
        let have_met = |roster: &Roster| {
            stages().all(|stage| stage == Some(&Stage::Met { roster: roster.number }))
        };
        match self.roster() {
            _ if self.first_ending.is_some() => Order::End,
            _ if self.started => Order::Run { until: self.until },
            _ if is_preparing => Order::Prepare,
            Some(roster) if have_met(&roster) => Order::Prepare,
            roster => roster.map_or(Order::Wait, Order::Meet),
        }
    }

    /// There is one when every launcher is here and has its go.
    fn roster(&self) -> Option<Roster> {
        let peer = |place: &LauncherSlot| {
            let has_go = !matches!(place.stage, None | Some(Stage::AwaitingGo));
            let address = place.address.filter(|_| has_go && place.absent.is_none())?;
            Some(Peer { name: place.name.clone(), address })
        };
        let peers: Vec<_> = self.places.iter().map(peer).collect::<Option<_>>()?;
        let mut hasher = DefaultHasher::new();
        peers.hash(&mut hasher);
        Some(Roster { number: hasher.finish(), peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gang() -> Gang {
        let (namespace, job, job_uid) = Default::default();
        Gang::new(AttemptId { namespace, job, job_uid, serial: 1 }, &["a".into(), "b".into()])
    }

    fn arrive(gang: &Gang, host: usize, address: u8, stage: Stage) -> HostToken {
        let ticket = gang.join(host, [10, 0, 0, address].into()).unwrap();
        gang.report(ticket, stage);
        ticket
    }

    #[test]
    fn a_host_holds_only_so_many_connections_of_one_purpose_and_takes_none_from_another() {
        let gang = gang();
        let lines = std::iter::from_fn(|| gang.line(0, Purpose::Files));
        let mut held: Vec<_> = lines.take(1000).collect();
        assert_eq!(held.len(), LINES[Purpose::Files as usize]);
        assert!(gang.line(0, Purpose::Orders).is_some() && gang.line(1, Purpose::Files).is_some());
        held.pop();
        assert!(gang.line(0, Purpose::Files).is_some());
    }

    #[test]
    fn a_host_that_is_awaited_afresh_has_its_whole_time_again() {
        let (gang, pause) = (gang(), Duration::from_secs(50));
        for place in &mut gang.state().places {
            place.absent = Instant::now().checked_sub(pause).map(|then| (Absent::Unheard, then));
        }
        gang.restart_timeout(1);
        let is_late = |launcher: &LauncherStatus| launcher.absent.unwrap().1 >= pause;
        assert_eq!(
            gang.gang_status().launchers.iter().map(is_late).collect::<Vec<_>>(),
            [true, false]
        );
    }

    fn order(gang: &Gang) -> Option<Order> {
        gang.order.borrow().clone()
    }

    fn met(gang: &Gang) -> Stage {
        let Some(Order::Meet(roster)) = order(gang) else { panic!("no roster") };
        Stage::Met { roster: roster.number }
    }

    #[test]
    fn nothing_starts_until_every_host_has_its_go_and_has_met_the_others() {
        let gang = gang();
        let a = arrive(&gang, 0, 1, Stage::Cleared);
        let b = arrive(&gang, 1, 2, Stage::AwaitingGo);
        assert_eq!(order(&gang), Some(Order::Wait));
        gang.report(b, Stage::Cleared);
        gang.report(a, met(&gang));
        assert!(matches!(order(&gang), Some(Order::Meet(_))));
        gang.report(b, met(&gang));
        assert_eq!(order(&gang), Some(Order::Prepare));

        gang.report(a, Stage::Preparing);
        assert_eq!(order(&gang), Some(Order::Prepare));
        gang.start();
        assert_eq!(order(&gang), Some(Order::Run { until: None }));
        gang.report(a, Stage::Finishing);
        assert_eq!(order(&gang), Some(Order::End));
    }

    #[test]
    fn a_host_at_a_new_address_must_be_met_again_and_its_old_connection_has_no_say() {
        let gang = gang();
        let a = arrive(&gang, 0, 1, Stage::Cleared);
        let old = arrive(&gang, 1, 2, Stage::Cleared);
        gang.report(a, met(&gang));

        let new = arrive(&gang, 1, 3, Stage::Cleared);
        gang.leave(old, Absent::HungUp);
        gang.report(new, met(&gang));
        assert!(matches!(order(&gang), Some(Order::Meet(_))));
        gang.report(a, met(&gang));
        assert_eq!(order(&gang), Some(Order::Prepare));
    }

    #[test]
    fn a_dismissed_gang_gets_no_more_orders_and_has_no_extra_launchers() {
        let gang = gang();
        gang.dismiss();
        gang.start();
        assert_eq!(order(&gang), None);
        assert!(gang.join(2, [10, 0, 0, 1].into()).is_none());
    }
}
