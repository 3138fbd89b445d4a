//! Authenticates callers' tokens with a `TokenReview`.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use gleaner_protocol::api;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, Client, api::PostParams};
use parking_lot::{Mutex, MutexGuard};

/// How long a review is cached, since a transfer makes a request for each chunk. The API server caches its own reviews as long.
const CACHE_TIME: Duration = Duration::from_secs(10);

/// The users of recently accepted tokens, keyed by the token's hash.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<blake3::Hash, (String, Instant)>>);

impl Tokens {
    /// Returns the name of the token's user, if the token is valid and has Gleaner as its audience.
    pub async fn user(&self, client: &Client, token: &str) -> kube::Result<Option<String>> {
        let hash = blake3::hash(token.as_bytes());
        if let Some((user, _)) = self.fresh().get(&hash) {
            return Ok(Some(user.clone()));
        }
        let spec = TokenReviewSpec {
            token: Some(token.to_owned()),
            audiences: Some(vec![api::AUDIENCE.to_owned()]),
        };
        let (reviews, review) =
            (Api::all(client.clone()), TokenReview { spec, ..TokenReview::default() });
        let status =
            reviews.create(&PostParams::default(), &review).await?.status.unwrap_or_default();

        let for_gleaner =
            status.audiences.iter().flatten().any(|audience| audience == api::AUDIENCE);
        let user = status.user.filter(|_| status.authenticated == Some(true) && for_gleaner);
        let user = user.and_then(|user| user.username);
        self.fresh().extend(user.clone().map(|user| (hash, (user, Instant::now()))));
        Ok(user)
    }

    fn fresh(&self) -> MutexGuard<'_, HashMap<blake3::Hash, (String, Instant)>> {
        let mut known = self.0.lock();
        known.retain(|_, (_, reviewed)| reviewed.elapsed() < CACHE_TIME);
        known
    }
}
