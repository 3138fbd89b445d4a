//! Reading the Standard Workload Format.

use std::io::{self, Read, Write};

use flate2::{Compression, write::GzEncoder};
use gleaner_simulator::Workload;

fn job(number: i64, submitted: i64, ran: i64, given: i64, hosts: i64, walltime: i64) -> String {
    format!(
        "  {number} {submitted} 5 {ran} {given} 1.5 -1 {hosts} {walltime} -1 1 7 1 1 1 1 -1 -1\n"
    )
}

fn sample() -> String {
    format!("; UnixStartTime: 1000\n{}{}", job(1, 0, 60, 2, 4, 90), job(2, 5, 30, 1, 1, 40))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn refusal(input: impl Read) -> String {
    Workload::read(input).unwrap_err().to_string()
}

#[test]
fn requests_come_before_what_was_given_and_cap_the_run_time() {
    let table = [
        (job(9, 3, 60, 2, 4, 90), Some((4, 90, 60))),
        (job(9, 3, 60, 2, -1, 0), Some((2, 60, 60))),
        (job(9, 3, 99, 2, 4, 90), Some((4, 90, 90))),
        (job(9, 3, 60, 2, 4, 90).replace(" 60 ", " 60.9 "), Some((4, 90, 60))),
        (job(9, 3, 0, 2, 4, 90), None),
        (job(9, 3, 60, 0, -1, 90), None),
        (job(9, -1, 60, 2, 4, 90), None),
    ];
    for (line, expected) in table {
        let workload = Workload::read((sample() + &line).as_bytes()).unwrap();
        let job = workload.jobs.iter().find(|job| job.number == 9);
        let read = job.map(|job| (job.hosts, job.walltime.as_secs(), job.run_time.as_secs()));
        assert_eq!((read, workload.unusable), (expected, expected.is_none().into()), "{line}");
    }
}

#[test]
fn jobs_are_in_order_of_submission_and_then_of_the_file() {
    let workload = Workload::read((sample() + &job(0, 0, 1, 1, 1, 1)).as_bytes()).unwrap();
    let jobs = workload.jobs.iter().map(|job| (job.number, job.user, job.submitted.as_unix()));
    assert_eq!(jobs.collect::<Vec<_>>(), [(1, 7, 1000), (0, 7, 1000), (2, 7, 1005)]);
    assert_eq!(workload.zero.as_unix(), 1000);
}

#[test]
fn other_ways_of_saving_read_the_same() {
    let text = sample();
    let table = [
        format!("\u{feff}{text}").into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\n \n").replace(' ', "\t").into(),
        text.trim_end().into(),
        gzip(&text),
        [gzip(&text[..40]), gzip(&text[40..])].concat(),
    ];
    for bytes in table {
        let trickle = bytes[..1].chain(&bytes[1..]);
        assert_eq!(Workload::read(trickle).unwrap(), Workload::read(text.as_bytes()).unwrap());
    }
}

#[test]
fn a_cut_anywhere_in_a_job_or_a_stream_is_refused() {
    let (text, packed) = (sample(), gzip(&sample()));
    for end in text.find("  2 5").unwrap() + 1..text.len() - 1 {
        assert!(
            refusal(&text.as_bytes()[..end]).starts_with("line 3: the file is cut off"),
            "{end}"
        );
    }
    for end in 2..packed.len() {
        assert!(refusal(&packed[..end]).contains("the gzip stream is cut off"), "{end}");
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let table = [
        (String::new(), "the file holds no job"),
        (job(1, 0, -1, 1, 1, 1), "no job has a submit time"),
        (sample() + &job(1, 9, 9, 1, 1, 9), "line 4: job 1 is also on line 2"),
        (sample() + "3 4 5\n", "line 4: a job has 18 fields, but this line has 3"),
        (sample().replace(" 60 ", " NaN "), "line 2: field 4 is \"NaN\", not a number"),
        (sample().replace(" 60 ", " -1e99 "), "line 2: field 4 is \"-1e99\", beyond the limit"),
        (sample().replace("1000", "today"), "line 1: UnixStartTime is \"today\""),
        (sample() + "; UnixStartTime: 5\n", "line 4: UnixStartTime differs"),
        (
            sample().replace('\n', "\r"),
            "line 1: the line has a carriage return without a line feed",
        ),
    ];
    for (text, expected) in table {
        let message = refusal(text.as_bytes());
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn endless_input_is_refused() {
    assert!(refusal(io::repeat(b'1')).starts_with("line 1: the line is longer than 64 KiB"));
    assert!(refusal(io::repeat(b'\n')).starts_with("line 1000001: a workload holds at most"));
}
