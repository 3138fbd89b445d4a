//! A researcher's local folder, from which files are uploaded and to which they are fetched.

use std::{collections::HashMap, fs, path::PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::{Campus, Job, Run, kubectl, lab};

pub struct Laptop<'a> {
    campus: &'a Campus,
    folder: TempDir,
}

impl<'a> Laptop<'a> {
    pub fn of(campus: &'a Campus) -> Self {
        Self { campus, folder: tempfile::tempdir().expect("there is a folder for temporary files") }
    }

    /// The laptop of a user who has this role in the test's namespace, and no other rights.
    pub fn of_user(campus: &'a Campus, role: &str) -> Self {
        let (laptop, namespace) = (Self::of(campus), &campus.namespace);
        campus.kubectl(&format!("create serviceaccount {role}")).ok();
        campus
            .kubectl(&format!(
                "create rolebinding {role} --clusterrole={role} --serviceaccount={namespace}:{role}"
            ))
            .ok();
        let mut config = kubectl("config view --raw").json();
        config["users"][0]["user"] =
            json!({"token": campus.kubectl(&format!("create token {role}")).ok()});
        config["contexts"][0]["context"]["namespace"] = json!(namespace);
        laptop.write(".kube/config", config.to_string());
        laptop
    }

    /// A Bash script that runs as the user from [`Self::of_user`], with the laptop's folder as its home.
    pub fn run(&self, script: &str) -> Run {
        let home = self.folder.path().display();
        let shell =
            lab("run env -u KUBECONFIG -u XDG_CONFIG_HOME -u GLEANER_SETTINGS -u NO_COLOR -C")
                .arg(&home);
        shell.arg(&format!("HOME={home}")).arg("bash").arg("-ec").arg(script)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, bytes));
        written.expect("the folder is the test's own");
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    /// A file's text, without trailing whitespace.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).trim_end().to_owned()
    }

    /// The command that uploads a file or folder to the store, under the same name.
    pub fn put(&self, name: &str) -> Run {
        self.campus.gleaner("put").arg(&self.path(name).display()).arg(name)
    }

    pub fn get(&self, remote: &str, local: &str) -> Run {
        self.campus.gleaner("get").arg(remote).arg(&self.path(local).display())
    }

    /// The names in a folder of the store.
    #[track_caller]
    pub fn list(&self, folder: &str) -> Vec<String> {
        let listed = self.campus.gleaner("ls").arg(folder).json();
        let items = listed.as_array().expect("it is a list").iter();
        items.filter_map(|item| Some(item["name"].as_str()?.to_owned())).collect()
    }

    /// Fetches a sweep's outputs, and returns the rows of its `results.csv`.
    #[track_caller]
    pub fn results(&self, sweep: &Job<'_>) -> Vec<HashMap<String, String>> {
        self.fetch(sweep).ok();
        let sheet = self.read(&format!("{}/results.csv", sweep.name));
        csv::Reader::from_reader(&sheet[..])
            .deserialize()
            .map(|row| row.expect("it is CSV"))
            .collect()
    }

    /// The command that fetches a job's outputs into a folder named after the job.
    pub fn fetch(&self, job: &Job<'_>) -> Run {
        self.campus.gleaner(&format!("fetch {}", job.name)).arg(&self.path(&job.name).display())
    }
}
