//! A path that cannot leave its tree.

use std::{
    borrow::Cow,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The maximum length of a path, in bytes. It leaves half of Linux's limit for the folder that the tree is unpacked into.
const LONGEST: usize = 2048;
const LONGEST_PART: usize = 255;

/// A relative path with single slashes, which need not be UTF-8. The default value is the tree's root, called its top.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
pub struct Name(Vec<u8>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("{0:?} is absolute; give a relative path")]
    Absolute(String),
    #[error("{0:?} contains `..`, which could lead out of its folder")]
    Leaves(String),
    #[error("{0:?} contains a NUL character")]
    Nul(String),
    #[error("{:?}… is too long: the limit is {LONGEST} bytes for a path, and {LONGEST_PART} for each name in it", shortened(.0))]
    TooLong(String),
}

/// Truncates an over-long path for a message.
pub fn shortened(path: &str) -> String {
    path.chars().take(60).collect()
}

impl Name {
    /// Validates and normalizes a path, so that `./a//b/` becomes `a/b`.
    pub fn new(path: impl AsRef<OsStr>) -> Result<Self, NameError> {
        let (bytes, text) = (path.as_ref().as_bytes(), || path.as_ref().display().to_string());
        let parts: Vec<_> = parts(bytes).collect();
        if bytes.len() > LONGEST || parts.iter().any(|part| part.len() > LONGEST_PART) {
            Err(NameError::TooLong(text()))
        } else if bytes.starts_with(b"/") {
            Err(NameError::Absolute(text()))
        } else if parts.contains(&&b".."[..]) {
            Err(NameError::Leaves(text()))
        } else if bytes.contains(&0) {
            Err(NameError::Nul(text()))
        } else {
            Ok(Self(parts.join(&b'/')))
        }
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// Returns the path on disk, for a tree whose root is `folder`.
    pub fn under(&self, folder: &Path) -> PathBuf {
        if self.is_top() { folder.to_owned() } else { folder.join(self.as_path()) }
    }

    pub fn join(&self, rest: &Self) -> Result<Self, NameError> {
        Self::new(rest.under(self.as_path()))
    }

    /// Returns the path relative to `folder`, or None if the path is outside `folder`.
    pub fn within(&self, folder: &Self) -> Option<Self> {
        let rest = self.as_path().strip_prefix(folder.as_path()).ok()?;
        Some(Self(rest.as_os_str().as_bytes().to_owned()))
    }

    /// Returns the path's ancestors, outermost first and without the root.
    pub fn folders(&self) -> impl Iterator<Item = Self> {
        let slashes = self.0.iter().enumerate().filter(|&(_, &byte)| byte == b'/');
        slashes.map(|(end, _)| Self(self.0[..end].to_owned()))
    }

    #[must_use]
    pub fn last_part(&self) -> Self {
        Self(parts(&self.0).last().unwrap_or_default().to_owned())
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    /// Returns the range of names that covers everything inside this folder.
    pub(crate) fn inside(&self) -> std::ops::Range<Self> {
        let followed_by = |byte| Self([&self.0[..], &[byte]].concat());
        if self.is_top() {
            Self(vec![0])..Self(vec![u8::MAX; LONGEST + 1])
        } else {
            followed_by(b'/')..followed_by(b'/' + 1)
        }
    }

    /// Whether a link at this path to `target` stays inside the tree. `..` is allowed only at the start of the target, since
    /// after a component that is itself a link, `..` could lead anywhere.
    pub(crate) fn can_link_to(&self, target: &[u8]) -> bool {
        let is_up = |part: &&[u8]| *part == b"..";
        let ups = parts(target).take_while(is_up).count();
        !target.starts_with(b"/")
            && (1..=LONGEST).contains(&target.len())
            && !target.contains(&0)
            && ups <= self.folders().count()
            && !parts(target).skip(ups).any(|part| is_up(&part))
    }
}

fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."))
}

/// Replaces control characters, so that a name cannot send escape sequences to a terminal.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&if self.is_top() { ".".into() } else { self.text().replace(char::is_control, "?") })
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        Self::new(text)
    }
}

impl TryFrom<Bytes> for Name {
    type Error = NameError;

    fn try_from(bytes: Bytes) -> Result<Self, NameError> {
        Self::new(OsStr::from_bytes(&bytes))
    }
}

impl From<Name> for Bytes {
    fn from(name: Name) -> Self {
        name.0.into()
    }
}
