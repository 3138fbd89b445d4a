//! What a host can do without a round trip to the server.

use std::fs;

use crate::gang;

#[test]
fn files_that_no_host_changes_are_read_again_without_a_request() {
    gang::with(|gang| {
        gang.shell(0, "mkdir -p a/b; for name in x y z; do echo $name >a/b/$name; done");
        let look = || {
            assert_eq!(gang.shell(1, "ls -lR >/dev/null; test ! -e a/w; cat a/b/*"), "x\ny\nz\n");
        };
        look();
        assert_eq!(gang.requests(1, look), 0);
    });
}

#[test]
fn small_files_are_fetched_ahead_and_still_show_every_change() {
    gang::with(|gang| {
        gang.shell(0, "for name in a b c same grown emptied own-write own-truncation; do printf old >$name; done");
        assert_eq!(gang.shell(1, "cat a b c"), "oldoldold");
        gang.flush().unwrap();
        assert_eq!(gang.requests(1, || assert_eq!(gang.read(1, "same"), "old")), 0);

        gang.shell(2, "printf er >>grown; : >emptied");
        gang.shell(1, "printf new | dd of=own-write conv=notrunc; truncate -s 1 own-truncation");
        let names = ["grown", "emptied", "own-write", "own-truncation"];
        assert_eq!(names.map(|name| gang.read(1, name)), ["older", "", "new", "o"]);
    });
}

#[test]
fn a_new_file_costs_one_request_and_one_for_each_write() {
    gang::with(|gang| {
        fs::create_dir(gang.on(1, "new")).unwrap();
        let create = || (0..100).for_each(|name| gang.write(1, &format!("new/{name}"), "text"));
        assert_eq!(gang.requests(1, create), 200);
        assert_eq!(fs::read_to_string(gang.on_disk("new/99")).unwrap(), "text");
    });
}

#[test]
fn an_input_is_read_from_the_local_copy_until_a_host_changes_it() {
    gang::with_inputs(&[("mesh", "old")], |gang| {
        gang.shell(0, "mv mesh moved");
        assert!(gang.on(1, "moved").exists());
        assert_eq!(gang.requests(1, || assert_eq!(gang.read(1, "moved"), "old")), 0);
        gang.shell(2, "printf new | dd of=moved conv=notrunc");
        assert_eq!([0, 1, 2].map(|host| gang.read(host, "moved")), ["new"; 3]);
    });
}

#[test]
fn there_can_be_more_files_than_the_server_may_open() {
    gang::with(|gang| {
        let limit = rustix::process::Rlimit { current: Some(200), maximum: Some(200) };
        rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
        gang.shell(1, "seq 2000 | xargs touch");
        assert_eq!(gang.shell(2, "find . -type f -empty | wc -l"), "2000\n");
    });
}
