use gleaner_units::Duration;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Level, Offer, Request, Rules, State};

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
        let (mut capacity, mut booked) = (Capacity::new(Rules::DEFAULT, offers, at(0)), Vec::<Booking>::new());
        for (hosts, seconds, in_a_room, cancelled) in steps {
            if cancelled < booked.len() {
                capacity.release(&Request::new(1, Duration::default()), &booked.remove(cancelled));
            }
            let within = in_a_room.then_some(Level(0));
            let request = Request { within, ..Request::new(hosts, Duration::from_secs(seconds)) };
            let (scope, _) = capacity.scopes.of(&request, &capacity.offers, &capacity.class_index);
            let expected = (0..300).map(|second| request.starting(at(second))).find_map(|span| {
                let shares = capacity.place(scope, &capacity.usable(scope, span), &request.hosts)?;
                Some(Booking { span, shares })
            });
            let work = Work::new(request, scope, State::Queued);
            let found = capacity.option(&work, Tolerance::ANY, Instant::NEVER, None);
            prop_assert_eq!(found.as_ref().map(|it| it.span), expected.map(|it| it.span));
            if let Some(booking) = found {
                prop_assert!(capacity.timeline.has_room(&booking));
                capacity.book(&work.request, &booking);
                booked.push(booking);
            }
        }
    }
}
