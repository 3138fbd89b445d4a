//! What a placement asks of each host by itself.

use gleaner_crds::{Card, Placement, Selector};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wish<'a> {
    selector: &'a Selector,
    features: &'a [String],
    /// As its bits, which can be a key.
    min_gflops: Option<u64>,
}

impl<'a> Wish<'a> {
    pub fn of(placement: &'a Placement) -> Self {
        Self {
            selector: &placement.host_selector,
            features: &placement.cpu_features,
            min_gflops: placement.min_gflops.map(f64::to_bits),
        }
    }

    pub fn admits(self, node: &Node, card: &Card) -> bool {
        // Makers write `SSE4.2` and `AVX-512F` for what Linux calls `sse4_2` and `avx512f`.
        let letters = |name: &'_ str| -> Vec<u8> {
            name.bytes()
                .filter(u8::is_ascii_alphanumeric)
                .map(|byte| byte.to_ascii_lowercase())
                .collect()
        };
        let has = |wanted: &String| {
            card.cpu_features.contains(wanted)
                || card.cpu_features.iter().any(|feature| letters(feature) == letters(wanted))
        };
        self.selector.matches(node.labels())
            && self.features.iter().all(has)
            && self.min_gflops.is_none_or(|least| card.gflops >= Some(f64::from_bits(least)))
    }

    pub fn admits_all(self) -> bool {
        self.selector.is_empty() && self.features.is_empty() && self.min_gflops.is_none()
    }

    /// The fields that narrow it, with their verb, as in `hostSelector matches`.
    pub fn words(self) -> String {
        let fields = [
            (!self.selector.is_empty()).then_some("hostSelector"),
            (!self.features.is_empty()).then_some("cpuFeatures"),
            self.min_gflops.map(|_| "minGflops"),
        ];
        match fields.into_iter().flatten().collect::<Vec<_>>()[..] {
            ["cpuFeatures"] => "cpuFeatures match".to_owned(),
            [one] => format!("{one} matches"),
            ref several => format!("{} match", several.join(" and ")),
        }
    }
}
