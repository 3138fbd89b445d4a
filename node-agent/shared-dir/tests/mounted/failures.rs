//! A lost host or a full disk causes neither a hang nor a silent loss.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
};

use rustix::io::Errno;

use crate::gang;

#[test]
fn a_lost_host_blocks_nobody_and_gets_errors() {
    gang::with(|gang| {
        gang.write(0, "file", "old");
        let held = File::open(gang.on(1, "file")).unwrap();
        held.lock().unwrap();
        assert_eq!(gang.read(1, "file"), "old");
        gang.unplug(1);

        File::open(gang.on(2, "file")).unwrap().lock().unwrap();
        gang.write(2, "file", "new");
        let error = fs::read(gang.on(1, "file")).unwrap_err();
        assert_eq!(Errno::from_io_error(&error), Some(Errno::IO));
        gang.flush().unwrap();
    });
}

#[test]
fn a_host_that_is_lost_while_it_writes_is_reported() {
    gang::with(|gang| {
        let mut file = File::create(gang.on(1, "result")).unwrap();
        file.write_all(b"the first half").unwrap();
        gang.unplug(1);
        assert!(file.write_all(b"the second half").is_err());
        assert_eq!(
            gang.flush().unwrap_err().to_string(),
            "\"result\" is incomplete: the host that was writing it has been lost"
        );
    });
}

#[test]
fn a_write_that_fails_after_it_has_returned_is_reported() {
    gang::with(|gang| {
        fs::write(gang.on_disk("filler"), vec![1; gang::DISK]).unwrap();
        let mut file = File::create(gang.on(1, "result")).unwrap();
        file.write_all(b"no room").unwrap();
        assert_eq!(file.sync_all().unwrap_err().kind(), ErrorKind::StorageFull);
        let lost = gang.flush().unwrap_err().to_string();
        assert!(lost.starts_with("\"result\" is incomplete: No space left"), "{lost}");
    });
}
