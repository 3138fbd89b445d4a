//! Random calls from random hosts have the same results as on a local disk.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::gang;

const PATHS: [&str; 8] = ["a", "b", "c", "a/a", "a/b", "b/a", "b/b", "a/a/a"];

/// Makes the call that `rng` chooses, and describes its result. `open` has the files that earlier calls have left open.
fn call(root: &Path, open: &mut Vec<File>, mut rng: Rng) -> io::Result<String> {
    let [path, other] = [(); 2].map(|()| root.join(PATHS[rng.usize(..PATHS.len())]));
    let (bytes, offset) = (vec![rng.u8(..); rng.usize(1..6000)], rng.u64(..9000));
    let file = open.get(rng.usize(..4)).ok_or(io::ErrorKind::NotFound);
    // As on NFS, a `rename` fails with `ESTALE` if it is this host's first look at a directory that another host has moved, and in
    // which this host has a file open.
    let rename = |flags| {
        let _ = (path.exists(), other.exists());
        renameat_with(CWD, &path, CWD, &other, flags)
    };
    match rng.u8(..18) {
        0 => fs::create_dir(path)?,
        1 => fs::remove_dir(path)?,
        2 => fs::remove_file(path)?,
        3 => rename(RenameFlags::empty())?,
        4 => rename(RenameFlags::EXCHANGE)?,
        5 => fs::hard_link(path, other)?,
        6 => fs::write(path, bytes)?,
        7 => File::options().append(true).open(path)?.write_all(&bytes)?,
        8 => {
            open.insert(0, File::options().read(true).write(rng.bool()).open(path)?);
            open.truncate(4);
        }
        9 | 10 => file?.write_all_at(&bytes, offset)?,
        11 => file?.set_len(offset)?,
        12 | 13 => {
            let mut read = vec![0; bytes.len()];
            let length = file?.read_at(&mut read, offset)?;
            return Ok(format!("{:?}", &read[..length]));
        }
        14 | 15 => return Ok(format!("{:?}", fs::read(path)?)),
        16 => {
            let metadata = path.metadata()?;
            return Ok(format!(
                "{:?}",
                metadata.is_file().then(|| (metadata.len(), metadata.nlink()))
            ));
        }
        _ => {
            let mut names =
                fs::read_dir(path)?.map(|it| it.unwrap().file_name()).collect::<Vec<_>>();
            names.sort();
            return Ok(format!("{names:?}"));
        }
    }
    Ok(String::new())
}

#[test]
fn each_call_has_the_result_that_it_has_on_a_local_disk() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    gang::with(|gang| {
        let (mut rng, local) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut open: [(Vec<File>, Vec<File>); 3] = Default::default();
        let mut host = 0;
        for step in 0..10_000 {
            // Only in long turns of one host do contended files become cached and leased again.
            if rng.u8(..if step % 2000 < 1000 { 2 } else { 200 }) == 0 {
                host = rng.usize(..3);
            }
            let (choice, (shared, expected)) = (rng.fork(), &mut open[host]);
            let got = call(&gang.on(host, ""), shared, choice.clone()).map_err(|it| it.kind());
            let expected = call(local.path(), expected, choice).map_err(|it| it.kind());
            assert!(
                got == expected,
                "step {step} on host {host}: {:?}, not {:?}",
                got.map(|it| it.len()),
                expected.map(|it| it.len())
            );
        }
    });
}
