//! Once a call has returned on one host, every host sees its effect.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    os::unix::fs::{FileExt, MetadataExt},
    sync::atomic::{AtomicBool, Ordering},
};

use crate::gang;

#[test]
fn no_appended_line_is_lost_or_torn() {
    gang::with(|gang| {
        gang.on_all(|host| {
            let mut file =
                File::options().create(true).append(true).open(gang.on(host, "log")).unwrap();
            for line in 0..500 {
                file.write_all(format!("host {host}, line {line}\n").as_bytes()).unwrap();
            }
        });
        let log = gang.read(1, "log");
        assert_eq!((log.lines().count(), log.lines().collect::<BTreeSet<_>>().len()), (1500, 1500));
    });
}

#[test]
fn a_file_that_is_open_shows_each_write_on_every_host() {
    gang::with(|gang| {
        let writer = File::create(gang.on(1, "state")).unwrap();
        let readers = [0, 1, 2].map(|host| File::open(gang.on(host, "state")).unwrap());
        for round in 0..200_u64 {
            writer.write_all_at(&round.to_le_bytes(), 0).unwrap();
            for reader in &readers {
                let mut bytes = [0; 8];
                reader.read_exact_at(&mut bytes, 0).unwrap();
                assert_eq!(u64::from_le_bytes(bytes), round);
            }
        }
    });
}

#[test]
fn hosts_that_write_alternate_bytes_make_one_whole_file() {
    gang::with(|gang| {
        gang.on_all(|host| {
            let mut options = File::options();
            let file = options
                .create(true)
                .truncate(false)
                .write(true)
                .open(gang.on(host, "all"))
                .unwrap();
            for place in (host..900).step_by(3) {
                file.write_all_at(host.to_string().as_bytes(), place as u64).unwrap();
            }
        });
        assert_eq!(gang.read(0, "all"), "012".repeat(300));
    });
}

#[test]
fn a_reader_always_finds_a_whole_file_while_it_is_replaced() {
    gang::with(|gang| {
        gang.write(0, "current", "version 000");
        let is_over = AtomicBool::new(false);
        gang.on_all(|host| {
            if host == 0 {
                for version in 0..300 {
                    gang.write(0, "next", &format!("version {version:03}"));
                    fs::rename(gang.on(0, "next"), gang.on(0, "current")).unwrap();
                }
                is_over.store(true, Ordering::SeqCst);
            }
            while !is_over.load(Ordering::SeqCst) {
                assert_eq!(gang.read(host, "current").len(), 11);
            }
            assert_eq!(gang.read(host, "current"), "version 299");
        });
    });
}

#[test]
fn the_new_program_runs_after_it_is_overwritten_or_replaced() {
    gang::with(|gang| {
        let succeeds = || gang.shell(1, "./program && echo yes || echo no");
        gang.shell(0, "cp /bin/true program");
        assert_eq!(succeeds(), "yes\n");
        gang.shell(2, "cp -p /bin/false program");
        assert_eq!(succeeds(), "no\n");
        gang.shell(0, "rm program; cp /bin/true program");
        assert_eq!(succeeds(), "yes\n");
    });
}

#[test]
fn a_directory_that_has_moved_is_found_only_under_its_new_name() {
    gang::with(|gang| {
        for round in 0..10 {
            fs::create_dir(gang.on(0, "new")).unwrap();
            gang.write(0, "new/round", &round.to_string());
            assert_eq!(gang.read(1, "new/round"), round.to_string());
            fs::rename(gang.on(0, "new"), gang.on(0, &format!("old-{round}"))).unwrap();
            assert!(!gang.on(1, "new/round").exists());
        }
    });
}

#[test]
fn a_host_can_move_a_directory_that_another_host_has_moved() {
    gang::with(|gang| {
        gang.shell(0, "mkdir -p waiting/case running done; ls waiting/case");
        gang.shell(1, "mv waiting/case running");
        fs::rename(gang.on(0, "running/case"), gang.on(0, "done/case")).unwrap();
    });
}

#[test]
fn hosts_that_change_one_directory_at_once_do_not_wait_for_each_other() {
    gang::with(|gang| {
        gang.on_all(|host| {
            for _ in 0..20 {
                fs::create_dir(gang.on(host, &host.to_string())).unwrap();
                for entry in fs::read_dir(gang.on(host, "")).unwrap() {
                    entry.unwrap().metadata().ok();
                }
                fs::remove_dir(gang.on(host, &host.to_string())).unwrap();
            }
        });
        assert_eq!(gang.shell(2, "ls -a"), ".\n..\n");
    });
}

#[test]
fn only_one_host_creates_a_file_exclusively() {
    gang::with(|gang| {
        gang.on_all(|host| {
            for number in 0..100 {
                match File::create_new(gang.on(host, &number.to_string())) {
                    Ok(_) => drop(gang.shell(host, &format!("echo {number} >>won"))),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::AlreadyExists),
                }
            }
        });
        assert_eq!(gang.read(0, "won").lines().count(), 100);
    });
}

#[test]
fn a_removed_file_stays_readable_while_it_is_open_and_then_frees_its_space() {
    gang::with(|gang| {
        let free = || rustix::fs::statvfs(gang.on(2, "")).unwrap().f_bavail;
        let before = free();
        gang.write(0, "data", "kept");
        let mut open = File::open(gang.on(1, "data")).unwrap();
        gang.shell(0, "rm data; sleep 0.5");
        let mut text = String::new();
        open.read_to_string(&mut text).unwrap();
        assert_eq!((&*text, open.metadata().unwrap().nlink()), ("kept", 0));
        assert!(free() < before);
        drop(open);
        gang.shell(
            2,
            &format!(
                "timeout 60 sh -c 'until [ $(stat -fc %a .) = {before} ]; do sleep 0.1; done'"
            ),
        );
    });
}

#[test]
fn modes_times_and_links_are_kept() {
    gang::with(|gang| {
        gang.shell(
            1,
            "(umask 222; echo text >file); ln file hard; ln -s file soft; mkfifo -m 600 pipe",
        );
        gang.shell(2, "touch -d @-1000.25 file; touch -h -d @2000 soft pipe");
        assert_eq!(
            gang.shell(0, "stat -c '%N %A %h %.2Y' file pipe soft; cat soft; test file -ef hard"),
            "'file' -r--r--r-- 2 -1000.25\n'pipe' prw------- 1 2000.00\n'soft' -> 'file' lrwxrwxrwx 1 2000.00\ntext\n"
        );
        let denied = File::options().write(true).open(gang.on(0, "hard")).unwrap_err();
        assert_eq!(denied.kind(), ErrorKind::PermissionDenied);
    });
}

#[test]
fn a_change_through_mmap_is_seen_once_the_file_is_closed() {
    gang::with(|gang| {
        gang.write(0, "mapped", "before");
        assert_eq!(gang.read(2, "mapped"), "before");
        gang.shell(1, r#"python3 -c 'import mmap; f = open("mapped", "r+b"); mmap.mmap(f.fileno(), 0)[:] = b"after!"'"#);
        assert_eq!(gang.read(2, "mapped"), "after!");
    });
}
