//! Runs libFuzzer on the reader that the variable `READER` names.

#![no_main]

use std::{env, sync::LazyLock};

use gleaner_readers::{READERS, Reader};

static READER: LazyLock<Reader> = LazyLock::new(|| {
    let wanted = env::var("READER").unwrap_or_default();
    READERS.iter().find(|(name, _)| *name == wanted).expect("READER names a reader").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(refusal) = READER(bytes) {
        assert_ne!(refusal.to_string(), "");
    }
});
