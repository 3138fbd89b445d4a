//! Locks exclude the processes of all hosts.

use std::fs::{File, TryLockError};

use crate::gang;

#[test]
fn a_counter_under_a_lock_loses_no_step() {
    let script = |lock: &str| {
        format!(
            "python3 -c '
import fcntl
for _ in range(100):
    with open(\"counter\", \"r+\") as file:
        fcntl.{lock}(file, fcntl.LOCK_EX)
        count = int(file.read())
        file.seek(0)
        file.write(str(count + 1))'"
        )
    };
    gang::with(|gang| {
        for lock in ["lockf", "flock"] {
            gang.write(0, "counter", "0");
            gang.on_all(|host| drop(gang.shell(host, &script(lock))));
            assert_eq!(gang.read(2, "counter"), "300", "{lock}");
        }
    });
}

#[test]
fn sqlite_keeps_the_rows_of_all_hosts() {
    let python = |statements: &str| {
        format!(
            "python3 -c 'import sqlite3\ndb = sqlite3.connect(\"db\", 60, isolation_level=None)\n{statements}'"
        )
    };
    gang::with(|gang| {
        gang.shell(0, &python(r#"db.execute("create table t (n)")"#));
        let insert = python(r#"for n in range(50): db.execute("insert into t values (?)", [n])"#);
        gang.on_all(|host| drop(gang.shell(host, &insert)));
        let check = r#"print(*db.execute("select count(*) from t"), *db.execute("pragma integrity_check"))"#;
        assert_eq!(gang.shell(1, &python(check)), "(150,) ('ok',)\n");
    });
}

#[test]
fn a_lock_outlasts_other_opens_of_its_file_and_a_signal_ends_a_wait_for_it() {
    gang::with(|gang| {
        gang.write(0, "lock", "");
        let held = File::open(gang.on(1, "lock")).unwrap();
        held.lock().unwrap();
        gang.read(1, "lock");
        assert_eq!(gang.shell(2, "flock -w 0.2 -E 7 lock true || echo $?"), "7\n");
        let other = File::open(gang.on(0, "lock")).unwrap();
        assert!(matches!(other.try_lock_shared(), Err(TryLockError::WouldBlock)));
        drop(held);
        other.lock().unwrap();
    });
}

#[test]
fn the_next_holder_of_a_lock_sees_a_change_through_mmap() {
    let script = "python3 -c '
import fcntl, mmap
file = open(\"counter\", \"r+b\")
mapped = mmap.mmap(file.fileno(), 0)
for _ in range(50):
    fcntl.lockf(file, fcntl.LOCK_EX)
    mapped[:] = b\"%03d\" % (int(mapped[:]) + 1)
    fcntl.lockf(file, fcntl.LOCK_UN)'";
    gang::with(|gang| {
        gang.write(0, "counter", "000");
        gang.on_all(|host| drop(gang.shell(host, script)));
        assert_eq!(gang.read(2, "counter"), "150");
    });
}
