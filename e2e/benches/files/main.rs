//! Moving files, capturing checkpoints and noticing lost hosts. docs/figures.md has the method.
//!
//! Arguments choose among the parts: relay, large, capture, loss, shared and mpi.

mod mpi_bandwidth;
mod shared_directory;

use std::{
    fs::{self, File},
    io::Write,
    thread,
    time::{Duration, Instant},
};

use gleaner_e2e::{
    Campus, Job, Laptop, Run, eventually, lab, median, only, peak_in, peak_on, run_sections,
    verdict,
};
use serde_json::{Value, json};

const ROUNDS: usize = 3;
const PEAK_GOAL: f64 = 64.0;

fn main() {
    run_sections(&[
        ("relay", relay),
        ("large", large),
        ("capture", capture),
        ("loss", loss),
        ("shared", shared_directory::compare),
        ("mpi", mpi_bandwidth::compare),
    ]);
}

fn shaped() -> Campus {
    let campus = Campus::exclusive();
    campus.afterwards(lab("shape off"));
    lab("shape 100").ok();
    campus
}

fn put_noise(laptop: &Laptop<'_>, mebibytes: usize) -> Run {
    let (mut file, mut bytes) =
        (File::create(laptop.path("data")).expect("the folder is ours"), vec![0; 1 << 20]);
    for _ in 0..mebibytes {
        fastrand::fill(&mut bytes);
        file.write_all(&bytes).expect("there is room");
    }
    laptop.put("data")
}

fn await_field(campus: &Campus, job: &Job<'_>, field: &str, value: &str) {
    campus
        .kubectl(&format!(
            "wait harvestjob/{} --for=jsonpath={{.status.{field}}}={value} --timeout=10m",
            job.name
        ))
        .ok();
}

fn relay() {
    let campus = shaped();
    put_noise(&Laptop::of(&campus), 100).ok();
    let time = |jobs: usize, hosts: usize, inputs: Value| {
        campus.await_idle();
        let began = Instant::now();
        let apply = |number| {
            campus.apply(&format!("job-{number}"), &json!({"hosts": hosts, "inputs": inputs}))
        };
        let jobs: Vec<_> = (0..jobs).map(apply).collect();
        for job in &jobs {
            await_field(&campus, job, "phase", "Succeeded");
        }
        let seconds = began.elapsed().as_secs_f64();
        jobs.iter().for_each(Job::delete);
        seconds
    };
    let data = || json!([{"from": "data"}]);
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| {
            [time(1, 1, json!([])), time(1, 1, data()), time(1, 6, json!([])), time(1, 6, data())]
        })
        .collect();
    let [bare_one, one, bare_six, six] =
        std::array::from_fn(|kind| median(rounds.iter().map(|round| round[kind]).collect()));
    println!("\nFrom applying a job to its success, with an input of 100 MiB, at 100 Mbit/s");
    println!("  one host  {one:5.1} s, and with no input {bare_one:.1} s");
    println!("  six hosts {six:5.1} s, and with no input {bare_six:.1} s");
    println!(
        "  six jobs of one host, which each get it from the store {:.1} s",
        time(6, 1, data())
    );
    let (whole, net) = (six / one, (six - bare_six) / (one - bare_one));
    println!(
        "  six take {whole:.2} times as long as one; the input alone {net:.2}.  goal 1.5: {}",
        verdict(whole.max(net) <= 1.5)
    );
}

/// Runs `gleaner`, and returns its peak memory in MiB and its duration. The lab's script execs `gleaner`, so the PID stays.
fn watch(mut command: Run) -> (f64, Duration) {
    let (mut child, began, mut peak) = (command.spawn(), Instant::now(), 0.0);
    while child.try_wait().expect("it is our child").is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        peak = peak_in(&status).filter(|_| status.starts_with("Name:\tgleaner")).unwrap_or(peak);
        thread::sleep(Duration::from_millis(50));
    }
    let output = child.wait_with_output().expect("it is our child");
    assert!(output.status.success() && peak > 0.0, "{}", String::from_utf8_lossy(&output.stderr));
    (peak, began.elapsed())
}

fn large() {
    let campus = shaped();
    campus.configure(r#"store.quota="9Gi""#);
    let laptop = Laptop::of(&campus);
    let (put, putting) = watch(put_noise(&laptop, 4096));
    fs::remove_file(laptop.path("data")).expect("it is ours");

    // The job drops the first byte, so that the output shares no chunk with the input.
    let spec = json!({"inputs": [{"from": "data"}], "outputs": {}, "placement": only(&["desk-1"])});
    let job =
        campus.script("large", spec, "dd if=data of=out bs=1M skip=1 iflag=skip_bytes; rm data");
    let mut launcher = 0.0;
    while job.status()["completionTime"].is_null() {
        launcher = peak_on("desk-1", "gleaner-launcher").unwrap_or(0.0).max(launcher);
        thread::sleep(Duration::from_millis(250));
    }
    assert_eq!(job.reaches(&json!({"phase": "Succeeded"}))["outputs"]["bytes"], (4_u64 << 30) - 1);
    let (fetch, fetching) = watch(laptop.fetch(&job));
    let operator = peak_on("server", "gleaner-operator").expect("it runs");
    job.delete();
    campus.gleaner("rm -r .").ok();

    println!(
        "\nPeak resident memory while 4 GiB are put in {putting:.0?}, go through a job, and are fetched in {fetching:.0?}"
    );
    for (who, peak) in [
        ("gleaner put", put),
        ("gleaner fetch", fetch),
        ("the launcher", launcher),
        ("the operator", operator),
    ] {
        println!(
            "  {who:14}{peak:5.1} MiB  goal {PEAK_GOAL}: {}",
            verdict(peak > 0.0 && peak <= PEAK_GOAL)
        );
    }
}

fn capture() {
    let campus = shaped();
    // Each host looks at the clock a hundred times a second, and prints each gap of 40 ms or more.
    let ticker = r"last=0; while read now _ </proc/uptime; do now=${now%.*}${now#*.}
        if [ $last != 0 ] && [ $((now - last)) -ge 4 ]; then echo gap $((now - last))0; fi; last=$now; usleep 10000; done";
    let script = r#"for host in $(cat $GLEANER_HOSTFILE); do gleaner-rsh $host "$TICKER" & done
        while true; do head -c 100m /dev/urandom >new; mv new state; sleep 8; done"#;
    let spec = json!({"hosts": 4, "env": [{"name": "TICKER", "value": ticker.replace('$', "$$")}], "checkpoint": {"every": "5s", "paths": ["state"]}});
    let job = campus.script("state", spec, script);
    assert_eq!(job.saves(1, 6)["bytes"], 100 << 20);
    let logs = job.logs();
    let longest =
        logs.lines().filter_map(|line| line.strip_prefix("gap ")?.parse::<u32>().ok()).max();
    let longest = longest.expect("no capture is that quick");
    println!(
        "\nThe longest that any of four hosts stood still, over six captures of 100 MiB on one"
    );
    println!("  {longest} ms  goal 1 s: {}", verdict(longest <= 1000));
}

fn loss() {
    println!(
        "\nFrom the loss of one of two hosts until the job's status has the interruption, the longest of {ROUNDS}"
    );
    for (cut, mend) in [("unplug desk-2", "plug desk-2"), ("power desk-2 off", "power desk-2 on")] {
        let time = |_| {
            let campus = Campus::exclusive();
            let job = campus.script(
                "lost",
                json!({"hosts": 2, "placement": only(&["desk-1", "desk-2"])}),
                Job::WAIT,
            );
            job.runs(1);
            eventually("its pods run", || job.exec("true").output().status.success());
            campus.afterwards(lab(mend));
            let began = Instant::now();
            lab(cut).ok();
            await_field(&campus, &job, "interruptions", "1");
            began.elapsed()
        };
        let longest = (0..ROUNDS).map(time).max().unwrap_or_default();
        println!("  {cut:17} {longest:.1?}  goal 15 s: {}", verdict(longest.as_secs_f64() <= 15.0));
    }
}
