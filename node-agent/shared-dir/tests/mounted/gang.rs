//! Three hosts in one process, each with a real FUSE mount and a TCP connection to the server.

use std::{
    env,
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use futures::{StreamExt, TryStreamExt};
use gleaner_protocol::wire::Codec;
use gleaner_shared_dir::{Client, LostWrite, Server, ToServer};
use rustix::{
    fs::Mode,
    mount::{MountFlags, UnmountFlags, mount, unmount},
    process::umask,
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    task::JoinHandle,
};
use tokio_util::codec::Framed;

const IN_NAMESPACES: &str = "GLEANER_TEST_IN_NAMESPACES";
/// The size of the first host's disk.
pub const DISK: usize = 64 << 20;

pub struct Gang {
    hosts: Vec<Host>,
    server: Server,
    runtime: Runtime,
    folder: TempDir,
}

struct Host {
    mount: PathBuf,
    connection: JoinHandle<io::Result<()>>,
    requests: Arc<AtomicUsize>,
}

/// Runs a test on a gang in which every host has these inputs.
/// It runs in a new process with user and mount namespaces of its own, so that it needs no root and can leave no mount behind.
pub fn with_inputs(inputs: &[(&str, &str)], test: impl FnOnce(&Gang)) {
    if env::var_os(IN_NAMESPACES).is_some() {
        return test(&Gang::new(inputs));
    }
    let output = Command::new("unshare")
        .args(["--user", "--map-root-user", "--mount"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(IN_NAMESPACES, "1")
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

pub fn with(test: impl FnOnce(&Gang)) {
    with_inputs(&[], test);
}

impl Gang {
    fn new(inputs: &[(&str, &str)]) -> Self {
        umask(Mode::empty());
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| {
            let path = folder.path().join(name);
            fs::create_dir(&path).unwrap();
            path
        };
        let (disk, copies) = (path("disk"), path("inputs"));
        let size = std::ffi::CString::new(format!("size={DISK}")).unwrap();
        mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), &*size).unwrap();
        for (name, text) in inputs {
            fs::write(disk.join(name), text).unwrap();
            fs::write(copies.join(name), text).unwrap();
        }
        let names = inputs.iter().map(|(name, _)| name.into());
        let server = Server::new(File::open(disk).unwrap(), names).unwrap();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_all().on_thread_start(drop_capabilities).build().unwrap();
        let start = |host| Host::start(path(&format!("host-{host}")), &server, &copies);
        let hosts = (0..3).map(|host| runtime.block_on(start(host))).collect();
        Self { hosts, server, runtime, folder }
    }

    /// Returns the path of a file as a host sees it.
    pub fn on(&self, host: usize, name: &str) -> PathBuf {
        self.hosts[host].mount.join(name)
    }

    pub fn on_disk(&self, name: &str) -> PathBuf {
        self.folder.path().join("disk").join(name)
    }

    pub fn read(&self, host: usize, name: &str) -> String {
        fs::read_to_string(self.on(host, name)).unwrap()
    }

    pub fn write(&self, host: usize, name: &str, text: &str) {
        fs::write(self.on(host, name), text).unwrap();
    }

    /// Runs a script that must succeed, and returns its output.
    pub fn shell(&self, host: usize, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(self.on(host, "")).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs `work` on all hosts at once.
    pub fn on_all(&self, work: impl Fn(usize) + Sync) {
        thread::scope(|scope| {
            for host in 0..self.hosts.len() {
                let work = &work;
                scope.spawn(move || work(host));
            }
        });
    }

    /// Returns how many requests a host sends to the server during `work`.
    pub fn requests(&self, host: usize, work: impl FnOnce()) -> usize {
        let count = || {
            self.flush().unwrap();
            self.hosts[host].requests.load(Ordering::SeqCst)
        };
        let before = count();
        work();
        count() - before
    }

    pub fn flush(&self) -> Result<(), LostWrite> {
        self.runtime.block_on(self.server.flush())
    }

    pub fn unplug(&self, host: usize) {
        let connection = &self.hosts[host].connection;
        connection.abort();
        while !connection.is_finished() {
            thread::yield_now();
        }
    }
}

impl Drop for Gang {
    fn drop(&mut self) {
        for path in self.hosts.iter().map(|host| &host.mount).chain([&self.on_disk("")]) {
            unmount(path, UnmountFlags::DETACH).unwrap();
        }
    }
}

impl Host {
    async fn start(path: PathBuf, server: &Server, inputs: &Path) -> Self {
        let device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        let options = std::ffi::CString::new(options).unwrap();
        mount("gleaner", &path, "fuse", MountFlags::empty(), &*options).unwrap();
        let client = Client::start(device.into(), Some(File::open(inputs).unwrap())).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (far, _) = listener.accept().await.unwrap();
        for stream in [&near, &far] {
            stream.set_nodelay(true).unwrap();
        }
        let (requests, server) = (Arc::new(AtomicUsize::new(0)), server.clone());
        let counter = requests.clone();
        tokio::spawn(async move {
            let (outgoing, incoming) = Framed::new(far, Codec::up_to(2 << 20)).split();
            let counted = incoming.inspect_ok(|message| {
                counter
                    .fetch_add(matches!(message, ToServer::Request(..)).into(), Ordering::SeqCst);
            });
            server.serve(counted, outgoing).await
        });
        let (outgoing, incoming) = Framed::new(near, Codec::up_to(2 << 20)).split();
        Self {
            mount: path,
            connection: tokio::spawn(client.run(incoming, outgoing, std::future::pending())),
            requests,
        }
    }
}

/// In a job, the server has no more rights than the job's user.
fn drop_capabilities() {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .unwrap();
}
