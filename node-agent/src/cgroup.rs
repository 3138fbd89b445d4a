//! Pods' cgroups in the unified hierarchy, under either of the kubelet's drivers.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rustix::process::Pid;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} holds no unified cgroup hierarchy; boot the desktop with cgroup v2, or in hybrid mode",
    .0.display()
)]
pub struct NoHierarchy(PathBuf);

/// The root of the unified hierarchy. Its freezer is used even beside cgroup
/// v1's, because a pod frozen through v1 cannot be killed or deleted.
pub struct Hierarchy(PathBuf);

impl Hierarchy {
    pub fn find(mount: &Path) -> Result<Self, NoHierarchy> {
        let roots = [mount.to_owned(), mount.join("unified")];
        let root = roots.into_iter().find(|root| root.join("cgroup.controllers").exists());
        root.map(Self).ok_or_else(|| NoHierarchy(mount.to_owned()))
    }

    /// The cgroup of the pod with this UID, once the kubelet has made it.
    pub fn pod(&self, uid: &str) -> Option<PodCgroup> {
        let endings = [format!("pod{uid}"), format!("pod{}.slice", uid.replace('-', "_"))];
        let mut unvisited = vec![self.0.clone()];
        while let Some(parent) = unvisited.pop() {
            for (name, path) in children(&parent) {
                if endings.iter().any(|ending| name.ends_with(ending)) {
                    return Some(PodCgroup(path));
                }
                if leads_to_pods(&name) {
                    unvisited.push(path);
                }
            }
        }
        None
    }
}

/// Keeps the search to the kubelet's own groups, and out of users' sessions.
fn leads_to_pods(name: &str) -> bool {
    let name = name.trim_end_matches(".slice");
    ["kubelet", "kubepods", "burstable", "besteffort"].iter().any(|group| name.ends_with(group))
}

/// A cgroup that has vanished has no children.
fn children(cgroup: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

pub struct PodCgroup(PathBuf);

impl PodCgroup {
    /// The processes of all its containers.
    pub fn processes(&self) -> Vec<Pid> {
        let (mut processes, mut unvisited) = (Vec::new(), vec![self.0.clone()]);
        while let Some(cgroup) = unvisited.pop() {
            let listed = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            processes.extend(listed.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
            unvisited.extend(children(&cgroup).map(|(_, path)| path));
        }
        processes
    }

    pub fn freeze(&self) -> io::Result<()> {
        self.set("cgroup.freeze", "1")
    }

    pub fn thaw(&self) -> io::Result<()> {
        self.set("cgroup.freeze", "0")
    }

    /// Needs Linux 5.14.
    pub fn kill(&self) -> io::Result<()> {
        self.set("cgroup.kill", "1")
    }

    fn set(&self, file: &str, value: &str) -> io::Result<()> {
        match fs::write(self.0.join(file), value) {
            Err(_) if !self.0.exists() => Ok(()),
            written => written,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the pod `1-2` is found in a tree that holds only `path`.
    fn found(root: &str, path: &str) -> Option<PathBuf> {
        let mount = tempfile::tempdir().unwrap();
        let root = mount.path().join(root);
        fs::create_dir_all(root.join(path)).unwrap();
        fs::write(root.join("cgroup.controllers"), "").unwrap();
        let pod = Hierarchy::find(mount.path()).unwrap().pod("1-2")?;
        Some(pod.0.strip_prefix(root).unwrap().to_owned())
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
            assert_eq!(found("", path), Some(path.into()));
            assert_eq!(found("unified", path), Some(path.into()));
        }
    }

    #[test]
    fn other_pods_and_users_lookalikes_are_not_found() {
        assert_eq!(found("", "kubepods/burstable/pod1-3"), None);
        assert_eq!(found("", "user.slice/kubepods/pod1-2"), None);
    }

    #[test]
    fn a_desktop_with_only_cgroup_v1_is_refused() {
        assert!(Hierarchy::find(tempfile::tempdir().unwrap().path()).is_err());
    }
}
