//! The desktop's cgroups, in v2 or the hybrid layout, under either of the kubelet's drivers.

use std::{
    borrow::Cow,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::process::Pid;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} holds no unified cgroup hierarchy; boot the desktop with cgroup v2, or in hybrid mode",
    .0.display()
)]
pub struct NoHierarchy(PathBuf);

/// A cgroup, which has the same path in every hierarchy.
#[derive(Clone)]
pub struct Cgroup {
    mounts: Arc<Mounts>,
    path: PathBuf,
}

struct Mounts {
    /// The cgroup v2 hierarchy. Its freezer is used in the hybrid layout too, because a pod that is frozen through cgroup v1
    /// cannot be killed or deleted.
    unified: PathBuf,
    /// In the hybrid layout, the directory that has a hierarchy for each controller.
    controllers: Option<PathBuf>,
}

impl Cgroup {
    pub fn root(mount: &Path) -> Result<Self, NoHierarchy> {
        let layouts = [(mount.to_owned(), None), (mount.join("unified"), Some(mount.to_owned()))];
        let layout = layouts.into_iter().find(|(root, _)| root.join("cgroup.controllers").exists());
        let (unified, controllers) = layout.ok_or_else(|| NoHierarchy(mount.to_owned()))?;
        Ok(Self { mounts: Arc::new(Mounts { unified, controllers }), path: PathBuf::new() })
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn child(&self, name: impl AsRef<Path>) -> Self {
        Self { mounts: self.mounts.clone(), path: self.path.join(name) }
    }

    /// Returns the child cgroups, or none if this cgroup has been removed.
    pub fn children(&self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(self.directory()).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| self.child(entry.file_name()))
    }

    /// Whether this is one of the kubelet's own groups.
    pub fn holds_pods(&self) -> bool {
        let name = self.name();
        let name = name.trim_end_matches(".slice");
        ["kubelet", "kubepods", "burstable", "besteffort"].iter().any(|group| name.ends_with(group))
    }

    /// Finds the cgroup of the pod with this UID, once the kubelet has created it. Only the kubelet's groups are searched, never
    /// users' sessions.
    pub fn pod(&self, uid: &str) -> Option<Self> {
        let endings = [format!("pod{uid}"), format!("pod{}.slice", uid.replace('-', "_"))];
        self.children().find_map(|child| {
            let is_it = endings.iter().any(|ending| child.name().ends_with(ending));
            if is_it { Some(child) } else { child.holds_pods().then(|| child.pod(uid))? }
        })
    }

    pub fn processes(&self) -> Vec<Pid> {
        let listed = self.read_core("cgroup.procs").unwrap_or_default();
        listed.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    /// Whether any thread in this cgroup or below is running or waiting for a CPU.
    pub fn has_runnable_thread(&self) -> bool {
        let is_runnable = |thread: &str| {
            let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
            String::from_utf8_lossy(&status).contains("\nState:\tR")
        };
        self.read_core("cgroup.threads").unwrap_or_default().lines().any(is_runnable)
            || self.children().any(|child| child.has_runnable_thread())
    }

    /// Returns the bytes that the kernel cannot reclaim without swapping.
    pub fn memory_held(&self) -> u64 {
        let stat = self.read("memory.stat").unwrap_or_default();
        let keys = match self.mounts.controllers {
            Some(_) => ["total_rss", "total_shmem"],
            None => ["anon", "shmem"],
        };
        keys.iter().filter_map(|key| number_after(&stat, key)).sum()
    }

    /// Creates this cgroup in the unified hierarchy, and moves the process there. It does nothing if the cgroup exists.
    pub fn create_for(&self, process: Pid) -> io::Result<()> {
        match fs::create_dir(self.directory()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            created => created.and_then(|()| self.command("cgroup.procs", &process.to_string())),
        }
    }

    pub fn has_unfrozen_process(&self) -> bool {
        let events = self.read_core("cgroup.events").unwrap_or_default();
        events.contains("populated 1") && !events.contains("frozen 1")
    }

    pub fn freeze(&self) -> io::Result<()> {
        self.command("cgroup.freeze", "1")
    }

    pub fn thaw(&self) -> io::Result<()> {
        self.command("cgroup.freeze", "0")
    }

    /// Kills every process in the cgroup. This needs Linux 5.14.
    pub fn kill(&self) -> io::Result<()> {
        self.command("cgroup.kill", "1")
    }

    fn command(&self, file: &str, value: &str) -> io::Result<()> {
        match write(&self.directory().join(file), value) {
            Err(_) if !self.directory().exists() => Ok(()),
            written => written,
        }
    }

    /// Reads a file that the unified hierarchy has in both layouts.
    pub fn read_core(&self, file: &str) -> io::Result<String> {
        fs::read_to_string(self.directory().join(file))
    }

    /// Reads a controller's file, if this kernel and this layout have the file.
    pub fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.controller_file(file)).ok()
    }

    /// Reads the first line of a controller's file. In a file with a line per device, the first line is the default for all
    /// devices.
    pub fn setting(&self, file: &str) -> Option<String> {
        Some(self.read(file)?.lines().next()?.to_owned())
    }

    /// Writes `value` to a controller's file, if the file exists and has a different value.
    pub fn ensure(&self, file: &str, value: &str) -> io::Result<()> {
        if self.setting(file).is_none_or(|setting| setting == value) {
            return Ok(());
        }
        write(&self.controller_file(file), value).map_err(|cause| {
            io::Error::new(cause.kind(), format!("{file} of {}: {cause}", self.name()))
        })
    }

    fn directory(&self) -> PathBuf {
        self.mounts.unified.join(&self.path)
    }

    fn controller_file(&self, file: &str) -> PathBuf {
        let controller = file.split('.').next().unwrap_or_default();
        match &self.mounts.controllers {
            Some(hierarchies) => hierarchies.join(controller).join(&self.path).join(file),
            None => self.directory().join(file),
        }
    }
}

fn write(file: &Path, value: &str) -> io::Result<()> {
    OpenOptions::new().write(true).truncate(true).open(file)?.write_all(value.as_bytes())
}

/// Returns the first number that follows `key`, in the kernel's formats `key 1`, `key: 1` and `key=1`.
pub fn number_after(text: &str, key: &str) -> Option<u64> {
    let words = text.split([' ', '\n', ':', '=']).filter(|word| !word.is_empty());
    words.skip_while(|&word| word != key).nth(1)?.parse().ok()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Plain files in the shape of a cgroup mount.
    pub struct Tree(tempfile::TempDir);

    impl Tree {
        pub fn v2() -> Self {
            Self::with("cgroup.controllers")
        }

        pub fn hybrid() -> Self {
            Self::with("unified/cgroup.controllers")
        }

        fn with(file: &str) -> Self {
            let tree = Self(tempfile::tempdir().unwrap());
            tree.put(file, "");
            tree
        }

        pub fn put(&self, file: &str, text: &str) {
            let file = self.0.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }

        pub fn get(&self, file: &str) -> String {
            fs::read_to_string(self.0.path().join(file)).unwrap()
        }

        pub fn root(&self) -> Cgroup {
            Cgroup::root(self.0.path()).unwrap()
        }
    }

    /// Returns where the pod `1-2` is found in each layout, when the tree holds only `path`.
    fn found(path: &str) -> [Option<PathBuf>; 2] {
        [(Tree::v2(), ""), (Tree::hybrid(), "unified/")].map(|(tree, root)| {
            tree.put(&format!("{root}{path}/cgroup.procs"), "");
            tree.root().pod("1-2").map(|pod| pod.path)
        })
    }

    #[test]
    fn pods_are_found_under_both_drivers_in_v2_and_hybrid() {
        let paths = [
            "kubepods/pod1-2",
            "kubepods/burstable/pod1-2",
            "kubepods.slice/kubepods-pod1_2.slice",
            "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod1_2.slice",
            "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1_2.slice",
        ];
        for path in paths {
            assert_eq!(found(path), [Some(path.into()), Some(path.into())]);
        }
    }

    #[test]
    fn other_pods_and_users_lookalikes_are_not_found() {
        assert_eq!(found("kubepods/burstable/pod1-3"), [None, None]);
        assert_eq!(found("user.slice/kubepods/pod1-2"), [None, None]);
    }

    #[test]
    fn a_desktop_with_only_cgroup_v1_is_refused() {
        assert!(Cgroup::root(tempfile::tempdir().unwrap().path()).is_err());
    }
}
