//! The time for which one grant has one host, at the prices that were fixed for that time.

use gleaner_planner::Rate;
use gleaner_units::{Credits, Duration, Instant, Quantity, Span, Tariff};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCharge {
    pub room: String,
    pub cpus: Quantity,
    tariff: Tariff,
    /// The time before this has been settled.
    pub since: Instant,
    /// The end of the paid time. Later time is not charged.
    pub until: Instant,
    /// When a sweep's paid time on this host is next extended.
    pub review: Instant,
    /// Whether a sweep gives this host no more tasks.
    pub is_draining: bool,
}

impl HostCharge {
    /// Covers as much of the span `paid` as the `available` credits pay for.
    pub fn new(room: String, rate: &Rate, paid: Span, available: Credits) -> Self {
        let (since, until, tariff) = (paid.from, paid.from, Tariff::default());
        let mut host_charge =
            Self { room, cpus: rate.cpus, tariff, since, until, review: since, is_draining: false };
        host_charge.prolong(&rate.tariff, paid, available);
        host_charge
    }

    /// Returns the most that this host can still cost.
    pub fn held(&self) -> Credits {
        self.cost(self.until)
    }

    pub fn cost(&self, until: Instant) -> Credits {
        self.tariff.cost(self.cpus, Span { from: self.since, until: until.min(self.until) })
    }

    pub fn hourly(&self) -> Credits {
        self.tariff.hourly(self.cpus, self.since)
    }

    /// Makes the time between the end of the paid time and `time` free of charge.
    pub fn skip_to(&mut self, time: Instant) {
        if self.until < time {
            let paid = self.tariff.over(Span { from: self.since, until: self.until });
            let steps =
                paid.map(|(part, price)| (part.from, price)).chain([(self.until, Credits::ZERO)]);
            (self.tariff, self.until) = (steps.collect(), time);
        }
    }

    /// Extends the paid time towards the end of `span` at `prices`, holding at most `available` more credits.
    /// The next review is halfway between the start of `span` and the end of the paid time.
    pub fn prolong(&mut self, prices: &Tariff, span: Span, available: Credits) {
        let fixed = self.tariff.over(Span { from: self.since, until: self.until });
        let new = prices.over(Span { from: self.until, until: span.until });
        self.tariff = fixed.chain(new).map(|(part, price)| (part.from, price)).collect();
        let most = self.held() + available;
        let is_covered =
            |until| self.tariff.cost(self.cpus, Span { from: self.since, until }) <= most;
        let ends = Span { from: self.until, until: span.until.max(self.until) + Instant::TICK };
        self.until = ends.last_where(is_covered);
        self.review =
            span.from + Duration::from_secs(self.until.since(span.from).as_secs().div_ceil(2));
    }
}
