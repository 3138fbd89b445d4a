//! The first host's side: when to capture, and bringing all hosts to one moment at which no file is half written.

use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use futures::{
    SinkExt, TryStreamExt,
    future::{join_all, try_join_all},
};
use gleaner_protocol::{
    broker::Order,
    duties::Checkpointing,
    shell::{Answer, Call, CaptureStep, Look},
    wire::Link,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{gang::Gang, host::Host};

const LOOK_PAUSE: Duration = Duration::from_millis(100);
/// How often the time of a closing is held against the clock.
const CLOSING_CHECK: Duration = Duration::from_secs(1);
/// A capture before a closing is to be stored this long before it.
const MARGIN: Duration = Duration::from_secs(15);
/// What the first capture is expected to take, beyond its grace.
const FIRST_GUESS: Duration = Duration::from_secs(15);

pub async fn lead(
    host: &Host,
    gang: &Gang,
    rule: &Checkpointing,
    orders: watch::Receiver<Order>,
) -> ! {
    let (mut number, mut slowest, mut served) = (0, None::<Duration>, None);
    loop {
        let notice = rule.grace + 2 * slowest.unwrap_or(FIRST_GUESS) + MARGIN;
        let closing = async {
            loop {
                sleep(CLOSING_CHECK).await;
                if let Order::Run { until: Some(until) } = *orders.borrow()
                    && served != Some(until)
                    && until <= SystemTime::now() + notice
                {
                    return until;
                }
            }
        };
        tokio::select! {
            () = host.clearance.has_lasted(rule.every) => {}
            until = closing => served = Some(until),
        }
        number += 1;
        let taken = capture(host, gang, rule, number).await;
        slowest = slowest.max(*taken.as_ref().unwrap_or(&None));
        host.unsaved.send_replace(taken.err().map(|cause| format!("{cause:#}")));
    }
}

/// Gives how long it took to copy and store, unless nothing has changed since the last.
async fn capture(
    host: &Host,
    gang: &Gang,
    rule: &Checkpointing,
    number: u32,
) -> anyhow::Result<Option<Duration>> {
    host.clearance.granted().await;
    let links = try_join_all(gang.peers.iter().map(|peer| gang.call(&host.dialer, peer))).await?;
    let (mut round, began) = (Round { gang, links }, Instant::now());
    loop {
        let (looks, is_overdue) =
            (round.look(CaptureStep::Look).await?, began.elapsed() >= rule.grace);
        if is_overdue || is_settled(&looks) {
            if !looks.iter().any(|look| look.has_changes) {
                return Ok(None);
            }
            // A write may have begun since that look.
            if is_settled(&round.look(CaptureStep::Stop).await?) || is_overdue {
                let stopped = Instant::now();
                return round
                    .ask(CaptureStep::Take { number })
                    .await
                    .map(|_| Some(stopped.elapsed()));
            }
            round.look(CaptureStep::Look).await?;
        }
        sleep(LOOK_PAUSE).await;
    }
}

/// One host's answer to the signal is enough, since many programs write from one rank alone.
fn is_settled(looks: &[Look]) -> bool {
    let answered = looks.iter().filter_map(|look| look.has_answered).max();
    answered != Some(false) && !looks.iter().any(|look| look.is_writing)
}

struct Round<'a> {
    gang: &'a Gang,
    links: Vec<Link<Answer, Call>>,
}

impl Round<'_> {
    async fn look(&mut self, step: CaptureStep) -> anyhow::Result<Vec<Look>> {
        let look = |answer| if let Answer::Looked(look) = answer { Some(look) } else { None };
        Ok(self.ask(step).await?.into_iter().filter_map(look).collect())
    }

    /// Waits for every host, so that none is still at one capture when the next begins.
    async fn ask(&mut self, step: CaptureStep) -> anyhow::Result<Vec<Answer>> {
        let answers = self.links.iter_mut().zip(&self.gang.peers).map(async |(link, peer)| {
            let exchange = async {
                link.send(Call::Capture(step)).await?;
                match link.try_next().await?.context("the connection was closed")? {
                    Answer::Refused { why } => bail!(why),
                    answer => Ok(answer),
                }
            };
            exchange.await.with_context(|| format!("on {}", peer.name))
        });
        join_all(answers).await.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capture_waits_for_every_writer_and_for_one_answer_to_its_signal() {
        let look =
            |(is_writing, has_answered)| Look { has_changes: true, is_writing, has_answered };
        let cases = [
            ([(false, None), (false, None)], true),
            ([(false, None), (true, None)], false),
            ([(false, None), (false, Some(false))], false),
            ([(false, Some(true)), (false, Some(false))], true),
            ([(false, Some(true)), (true, Some(true))], false),
        ];
        for (looks, expected) in cases {
            assert_eq!(is_settled(&looks.map(look)), expected, "{looks:?}");
        }
    }
}
