//! A message of every kind, with every field set.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use gleaner_files::{Bundle, Chunk, Digest, Entry, File, Name, Tree};
use gleaner_protocol::{
    AttemptId, VERSION,
    broker::{
        Ending, FromBroker, FromLauncher, Hello, Order, Outcome, Peer, Roster, ScriptFailure,
        Setback, Stage,
    },
    duties::Author,
    files::{HostRequest, Item, ItemKind, Listing, Part, Reply, Request, Round, UserRequest},
    shell::{Answer, Call, CaptureStep, Keep, Look, Script},
    tasks::{Failure, FromWorker, Report, Task, ToWorker},
};

const CONTENT: Bytes = Bytes::from_static(b"content");
const TIME: Duration = Duration::from_millis(90_500);

fn text() -> String {
    "text".to_owned()
}

fn name() -> Name {
    Name::new("out/a").unwrap()
}

fn tree() -> Tree {
    let file = File { modified: 1_803_859_200_000_000_000, ..File::of(&CONTENT).0 };
    let entries = [
        ("out", Entry::Folder { mode: 0o750 }),
        ("out/a", Entry::File(file)),
        ("out/b", Entry::Link { target: "../c".into() }),
    ];
    entries.into_iter().map(|(name, entry)| (Name::new(name).unwrap(), entry)).collect()
}

fn part() -> Part {
    Part { tree: tree(), gone: vec![name()], work: TIME, has_state: true }
}

pub fn from_launcher() -> Vec<FromLauncher> {
    let attempt = AttemptId { namespace: text(), job: text(), job_uid: text(), serial: 2 };
    let hello = Hello { version: VERSION, attempt, host: 1, address: [10, 78, 1, 2].into() };
    let failure = |author, outcome| ScriptFailure { author, outcome, last_words: text() };
    let setbacks = vec![
        Setback::Staging { cause: text(), is_hosts_fault: true },
        Setback::InputDamaged { name: text() },
        Setback::CheckpointDamaged,
        Setback::Prepare(failure(Author::Researcher, Outcome::OutOfTime)),
        Setback::Cleanup(failure(Author::Administrator, Outcome::Killed { signal: 9 })),
        Setback::OutputsNotStored { cause: text() },
        Setback::LeftOut { count: 3, cause: text() },
    ];
    let ended = |outcome, setbacks| {
        Stage::Ended(Ending { outcome: Some(outcome), out_of_memory: true, work: TIME, setbacks })
    };
    let stages = [
        Stage::AwaitingGo,
        Stage::Cleared,
        Stage::Fetching,
        Stage::Met { roster: 4 },
        Stage::CutOff { peer: text(), cause: text() },
        Stage::Preparing,
        Stage::Prepared,
        Stage::Running,
        Stage::Unsaved { why: text() },
        Stage::Paused,
        Stage::Finishing,
        ended(Outcome::Exited { code: 3 }, setbacks),
        ended(Outcome::NotFound { program: text(), path: text() }, Vec::new()),
        ended(Outcome::NotStarted { program: text(), cause: text() }, Vec::new()),
    ];
    let greetings = [FromLauncher::Hello, FromLauncher::Files, FromLauncher::Tasks];
    let greetings = greetings.into_iter().map(|greet| greet(hello.clone()));
    let output = FromLauncher::Output { offset: 7, bytes: CONTENT };
    greetings.chain(stages.map(FromLauncher::Report)).chain([output]).collect()
}

pub fn from_broker() -> Vec<FromBroker> {
    let peers = vec![Peer { name: text(), address: "fd00::1".parse().unwrap() }];
    vec![
        FromBroker::Order(Order::Wait),
        FromBroker::Order(Order::Meet(Roster { number: 4, peers })),
        FromBroker::Order(Order::Prepare),
        FromBroker::Order(Order::Run { until: Some(SystemTime::UNIX_EPOCH + TIME) }),
        FromBroker::Order(Order::End),
        FromBroker::Stored { length: 14 },
        FromBroker::NotStored,
        FromBroker::Dismissed { why: text() },
    ]
}

pub fn requests() -> Vec<Request> {
    vec![
        Request::Read(vec![Chunk::of(&CONTENT)]),
        Request::Write(vec![CONTENT]),
        Request::Select(vec![text()]),
        Request::User(UserRequest::Put(tree())),
        Request::User(UserRequest::Get(name())),
        Request::User(UserRequest::Outputs { job: text(), after: name() }),
        Request::User(UserRequest::TaskLog { job: text(), task: 5 }),
        Request::User(UserRequest::List(name())),
        Request::User(UserRequest::Remove { name: name(), is_recursive: true }),
        Request::Host(HostRequest::Inputs),
        Request::Host(HostRequest::Restore(Round { attempt: 2, number: 6 })),
        Request::Host(HostRequest::KeepCheckpoint(6, part())),
        Request::Host(HostRequest::KeepOutputs(part())),
        Request::Host(HostRequest::RestoreTask(5)),
        Request::Host(HostRequest::KeepTask(5, part())),
        Request::Host(HostRequest::Offer(tree())),
    ]
}

pub fn replies() -> Vec<Reply> {
    let item = |kind| Item { name: name(), kind, bytes: 7, modified: Some(1) };
    let items = [ItemKind::File, ItemKind::Folder, ItemKind::Link].map(item).into();
    vec![
        Reply::Done,
        Reply::Lacking(vec![Chunk::of(&CONTENT)]),
        Reply::Chunks(vec![CONTENT]),
        Reply::Tree(tree()),
        Reply::Part(part()),
        Reply::Listing(Listing { items, used: 7, quota: 1 << 40 }),
        Reply::TaskLog { log: CONTENT, failure: Some(text()) },
        Reply::Missing,
        Reply::Damaged(Digest::of(&CONTENT)),
        Reply::Refused { why: text() },
        Reply::Unavailable { why: text() },
        Reply::Waiting,
    ]
}

pub fn calls() -> Vec<Call> {
    let environment = vec![("A".into(), Some("1".into())), ("B".into(), None)];
    let sync = |keep| Call::Sync { from: 1, patterns: vec![text()], keep };
    vec![
        Call::Greet,
        Call::Pulse { run: true },
        Call::Run(Script { text: "true".into(), directory: Some("/work".into()), environment }),
        Call::Stdin(CONTENT),
        Call::StdinClosed,
        Call::Files,
        sync(Keep::Nothing),
        sync(Keep::Newer),
        sync(Keep::News),
        Call::Capture(CaptureStep::Look),
        Call::Capture(CaptureStep::Overlook),
        Call::Capture(CaptureStep::Stop),
        Call::Capture(CaptureStep::Take { number: 6 }),
    ]
}

pub fn answers() -> Vec<Answer> {
    let look =
        Look { has_changes: true, is_writing: true, is_held_open: true, has_answered: Some(true) };
    vec![
        Answer::Greeted,
        Answer::Pulse { cleared: true },
        Answer::Stdout(CONTENT),
        Answer::Stderr(CONTENT),
        Answer::Exited { code: 3 },
        Answer::Synced { unmatched: vec![text()] },
        Answer::Looked(look),
        Answer::Stored,
        Answer::Refused { why: text() },
    ]
}

pub fn from_worker() -> Vec<FromWorker> {
    let failures = [
        Failure::NonZeroExit(3),
        Failure::KilledBySignal(9),
        Failure::CommandNotFound,
        Failure::CommandNotRunnable,
        Failure::WalltimeExceeded,
        Failure::OutOfMemory,
        Failure::OutOfDisk,
        Failure::FilesNotCopied,
        Failure::NoQuorum,
    ];
    let report = |failure, small, large| {
        FromWorker::Reports(vec![Report { number: 8, task: 5, time: TIME, failure, small, large }])
    };
    let failed = failures.map(|it| report(Some(it), Bundle::default(), Tree::default()));
    let succeeded = report(None, Bundle(tree(), vec![CONTENT]), tree());
    [FromWorker::Holding(vec![5]), succeeded].into_iter().chain(failed).collect()
}

pub fn to_worker() -> Vec<ToWorker> {
    vec![
        ToWorker::Variables(vec![text()]),
        ToWorker::Run(vec![Task { index: 5, values: vec![text()], files: tree() }]),
        ToWorker::Abandon(vec![5]),
        ToWorker::Stored(8),
    ]
}
