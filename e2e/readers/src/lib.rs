//! What must hold for every reader of outside input, whatever it is given.
//!
//! `e2e/fuzz` feeds each one, beginning with the files in its folder of `samples`.

mod calendars;
mod slurm;
mod tables;
mod values;
mod wire;

/// Panics where something does not hold.
pub type Reader = fn(&[u8]) -> Read;
/// An error is a refusal of the input, which is no fault.
type Read = Result<(), Box<dyn std::error::Error>>;

pub const READERS: [(&str, Reader); 16] = [
    ("hours", calendars::hours),
    ("timetable", calendars::timetable),
    ("sbatch", slurm::sbatch),
    ("srun", slurm::srun),
    ("topology", slurm::topology),
    ("cases", tables::cases),
    ("logins", tables::logins),
    ("workload", tables::workload),
    ("path", values::path),
    ("range", values::range),
    ("unit", values::unit),
    ("yaml", values::yaml),
    ("message", wire::message),
    ("pack", wire::pack),
    ("probe", wire::probe),
    ("tree", wire::tree),
];

/// For input that may be of several kinds. Each reader gets it.
fn any_of(readers: &[Reader], bytes: &[u8]) -> Read {
    readers.iter().map(|read| read(bytes)).reduce(Result::or).expect("there are readers")
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    /// One that is refused would leave the fuzzer at the door.
    #[test]
    fn every_reader_takes_its_samples() {
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
        assert_eq!(fs::read_dir(&samples).unwrap().count(), READERS.len());
        for (name, read) in READERS {
            for sample in fs::read_dir(samples.join(name)).unwrap() {
                let path = sample.unwrap().path();
                read(&fs::read(&path).unwrap())
                    .unwrap_or_else(|why| panic!("{}: {why}", path.display()));
            }
        }
    }
}
