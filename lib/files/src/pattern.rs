//! Choosing files by the shell's patterns.

use glob::{MatchOptions, Pattern};

use crate::{Name, NameError};

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("{pattern:?} is not a pattern: {why}")]
    Form { pattern: String, why: &'static str },
}

/// `*`, `?` and `[a-z]` match within one path component, and `**` matches any number of folders.
/// A pattern that matches a folder also matches everything in it.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn new(texts: &[impl AsRef<str>]) -> Result<Self, PatternError> {
        let pattern = |text: &str| {
            let name = Name::new(text)?;
            Pattern::new(&if name.is_top() { "*".into() } else { name.text() })
                .map_err(|error| PatternError::Form { pattern: text.to_owned(), why: error.msg })
        };
        texts.iter().map(|text| pattern(text.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, name: &Name) -> bool {
        self.matches_path(&name.text())
    }

    fn matches_path(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_named =
            |text| self.0.iter().any(|it| it.as_str() == text || it.matches_with(text, options));
        is_named(path) || path.match_indices('/').any(|(end, _)| is_named(&path[..end]))
    }
}

/// Selects files by include and exclude patterns. With no `paths`, it includes all changed files.
pub struct FileFilter {
    paths: Option<Patterns>,
    exclude: Patterns,
}

impl FileFilter {
    pub fn new(paths: &[String], exclude: &[String]) -> Result<Self, PatternError> {
        let paths = (!paths.is_empty()).then(|| Patterns::new(paths)).transpose()?;
        Ok(Self { paths, exclude: Patterns::new(exclude)? })
    }

    pub fn takes(&self, name: &Name, has_changed: bool) -> bool {
        self.paths.as_ref().map_or(has_changed, |paths| paths.matches(name))
            && !self.exclude.matches(name)
    }

    /// Like [`Self::takes`], for a new file whose path is too long for a [`Name`].
    pub fn takes_new_path(&self, path: &str) -> bool {
        self.paths.as_ref().is_none_or(|paths| paths.matches_path(path))
            && !self.exclude.matches_path(path)
    }
}
