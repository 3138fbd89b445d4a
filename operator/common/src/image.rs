//! Normalizes and compares the names of container images.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Splits an image's name into its registry and repository, and its `@digest` or else its `:tag`.
/// Defaults are filled in as container runtimes do.
fn parts(image: &str) -> (String, &str) {
    let (name, digest) =
        image.find('@').map_or((image, None), |at| (&image[..at], Some(&image[at..])));
    let colon = name.rfind(':').filter(|&colon| !name[colon..].contains('/'));
    let (name, tag) = colon.map_or((name, ":latest"), |colon| name.split_at(colon));
    let repository = match name.split_once('/') {
        Some(("docker.io", rest)) if !rest.contains('/') => format!("docker.io/library/{rest}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    };
    (repository, digest.unwrap_or(tag))
}

/// The images that a node lists. A node has up to a hundred long image names, so only their hashes are kept.
#[derive(Clone, Debug)]
pub struct Images(Box<[u64]>);

impl Images {
    pub fn named<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        Self(names.map(|name| hash(name)).collect())
    }

    /// Returns a predicate for whether a node has the image, which may be given by a short name.
    pub fn having(image: &str) -> impl Fn(&Self) -> bool {
        let wanted = hash(&full_name(image));
        move |images| images.0.contains(&wanted)
    }
}

fn hash(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(name)
}

/// Returns the image's name as a node's status lists it.
pub fn full_name(image: &str) -> String {
    let (repository, version) = parts(image);
    repository + version
}

/// Returns the image's name by digest, given the id that a kubelet reports.
/// An image that did not come from a registry may have no such name.
pub fn pinned(image: &str, id: &str) -> Option<String> {
    let id = id.split_once("://").map_or(id, |(_, id)| id);
    (id.contains('@') && parts(id).0 == parts(image).0).then(|| id.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_spelled_out() {
        let cases = [
            ("python", "docker.io/library/python:latest"),
            ("docker.io/python:3", "docker.io/library/python:3"),
            ("me/solver:1", "docker.io/me/solver:1"),
            ("lab:5000/solver", "lab:5000/solver:latest"),
            ("lab.local/solver:1@sha256:ab", "lab.local/solver@sha256:ab"),
        ];
        for (image, expected) in cases {
            assert_eq!(full_name(image), expected);
        }
    }

    #[test]
    fn a_node_has_an_image_under_its_short_name_too() {
        let images = Images::named(["docker.io/library/python:3".to_owned()].iter());
        assert_eq!(["python:3", "python"].map(|it| Images::having(it)(&images)), [true, false]);
    }

    #[test]
    fn only_a_digest_of_the_same_repository_is_pinned() {
        let cases = [
            ("lab.local/a@sha256:ab", true),
            ("lab.local/b@sha256:ab", false),
            ("sha256:ab", false),
        ];
        for (id, is_pinned) in cases {
            assert_eq!(pinned("lab.local/a:1", id).as_deref(), is_pinned.then_some(id));
        }
    }
}
