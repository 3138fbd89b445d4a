use gleaner_units::Duration;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    model::{Level, Offer, Request, Rules, State},
    schedule::claim,
    search::place,
};

fn at(second: i64) -> Instant {
    Instant::from_unix(second)
}

fn offer() -> impl Strategy<Value = Offer> {
    ("[abc]", prop::sample::select(vec![0, 10, 25])).prop_map(|(room, gap)| Offer {
        place: vec![Some(room)],
        windows: [Span { from: at(0), until: at(30) }, Span { from: at(31 + gap), until: at(300) }]
            .into(),
        ..Offer::default()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_search_finds_what_trying_every_second_finds(
        offers in vec(offer(), 1..10),
        steps in vec((1..6_usize, 1..40_u64, any::<bool>(), 0..30_usize), 1..30),
    ) {
        let (mut capacity, mut booked) = (Capacity::new(Rules::DEFAULT, offers, at(0)), Vec::new());
        for (hosts, seconds, in_a_room, cancelled) in steps {
            if cancelled < booked.len() {
                capacity.timeline.release(&booked.remove(cancelled));
            }
            let within = in_a_room.then_some(Level(0));
            let request = Request { within, ..Request::new(hosts, Duration::from_secs(seconds)) };
            let (scope, _) = capacity.scopes.of(&request, &capacity.offers, &capacity.classes);
            let work = PlanEntry::new(request.clone(), scope, State::Queued);
            let expected = (0..300).map(|second| request.starting(at(second))).find_map(|span| {
                let shares = place(&capacity, &work, &capacity.free(scope, span), request.hosts.clone())?;
                Some(Booking { span, shares })
            });
            let found = Search::new(&mut capacity, &work).option(Instant::NEVER);
            prop_assert_eq!(found.as_ref().map(|it| it.span), expected.map(|it| it.span));
            if let Some(booking) = found {
                prop_assert!(capacity.timeline.has_room(&booking));
                let claim = claim(&capacity, &work, booking);
                capacity.timeline.book(&claim);
                booked.push(claim);
            }
        }
    }
}
