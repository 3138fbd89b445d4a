//! The data that each release stored must still load without loss.
//! `e2e/examples/specimen.rs` makes the folders under `operator/released`.

#![cfg(test)]

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command, sync::Arc};

use gleaner_allocator::{Forecasts, SavedPlans};
use gleaner_common::settings::Settings;
use gleaner_controllers::calendars;
use gleaner_crds::{AccessPolicy, Account, HarvestJob, HostPolicy, IdleHost, VirtualCluster};
use gleaner_dashboard::Census;
use gleaner_files::Tree;
use gleaner_ledger::{Ledger, LedgerState};
use gleaner_store::{
    Store,
    files::{Artifact, Files, NamespaceStore},
    owners::Owners,
};
use kube::ResourceExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};
use tempfile::TempDir;

struct Specimen(PathBuf);

impl Specimen {
    fn all() -> Vec<Self> {
        let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/released")).unwrap();
        folders.map(|folder| Self(folder.unwrap().path())).collect()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.join(name)).unwrap()).unwrap()
    }

    fn objects(&self, kind: &str) -> Vec<Value> {
        let mut objects: Vec<Value> = from_value(self.json("objects.json")).unwrap();
        objects.retain(|object| object["kind"] == kind);
        assert!(!objects.is_empty(), "{} has no {kind}", self.0.display());
        objects
    }

    fn job(&self, name: &str) -> HarvestJob {
        let mut jobs = self.objects("HarvestJob").into_iter();
        from_value(jobs.find(|job| job["metadata"]["name"] == name).unwrap()).unwrap()
    }

    /// Opens a copy of the specimen's store, since opening a store may write to it.
    async fn store(&self) -> (TempDir, Store) {
        let copy = tempfile::tempdir().unwrap();
        let copying =
            Command::new("cp").arg("-rT").arg(self.0.join("store")).arg(copy.path()).status();
        assert!(copying.unwrap().success());
        let store = Store::in_directory(copy.path()).await;
        (copy, store)
    }

    async fn namespace_store(&self, store: &Store) -> Arc<NamespaceStore> {
        let namespace = self.job("done").namespace().unwrap();
        let uid_of = Box::new(|_: &str| Some("uid".to_owned()));
        let owners = Owners::load(store.clone(), uid_of, Some(BTreeSet::new())).await.unwrap();
        Files::new(store.clone(), owners.into(), Settings::for_tests().quotas)
            .namespace_store(&namespace)
            .await
            .unwrap()
    }
}

/// The path of a value of `old` that `new` lacks.
fn lost(old: &Value, new: &Value) -> Option<String> {
    match old {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, old)| Some(format!(".{key}{}", lost(old, &new[key])?)))
        }
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, old)| Some(format!("[{index}]{}", lost(old, &new[index])?))),
        Value::Number(_) if old.as_f64() == new.as_f64() => None,
        _ => (old != new).then(|| format!(", which was {old} and is {new}")),
    }
}

fn assert_whole<T: Serialize + DeserializeOwned>(stored: &Value) {
    let read: T = from_value(stored.clone()).unwrap();
    // Serializes to text first, since converting directly to a `Value` would add digits to an `f32`.
    let written = serde_json::from_slice(&serde_json::to_vec(&read).unwrap()).unwrap();
    assert_eq!(lost(stored, &written), None, "of {}", std::any::type_name::<T>());
}

/// Checks that the store's JSON object `name` loads without loss, in every specimen.
fn assert_opens<T: Serialize + DeserializeOwned>(name: &str) {
    for specimen in Specimen::all() {
        assert_whole::<T>(&specimen.json(&format!("store/{name}")));
    }
}

async fn text(space: &NamespaceStore, tree: &Tree, name: &str) -> String {
    let (_, file) = tree.files().find(|(own, _)| own.as_path().ends_with(name)).unwrap();
    String::from_utf8(space.read_file(file).await.unwrap()).unwrap()
}

#[test]
fn every_object_opens_whole() {
    for specimen in Specimen::all() {
        specimen.objects("AccessPolicy").iter().for_each(assert_whole::<AccessPolicy>);
        specimen.objects("Account").iter().for_each(assert_whole::<Account>);
        specimen.objects("HarvestJob").iter().for_each(assert_whole::<HarvestJob>);
        specimen.objects("HostPolicy").iter().for_each(assert_whole::<HostPolicy>);
        specimen.objects("IdleHost").iter().for_each(assert_whole::<IdleHost>);
        specimen.objects("VirtualCluster").iter().for_each(assert_whole::<VirtualCluster>);
    }
}

#[test]
fn the_census_the_history_and_the_plan_open_whole() {
    assert_opens::<Census>("census");
    assert_opens::<Forecasts>("history");
    assert_opens::<SavedPlans>("plan");
}

#[tokio::test]
async fn the_ledger_has_its_holds_and_its_charges() {
    for specimen in Specimen::all() {
        let mut sheet = specimen.json("store/ledger/sheet");
        // A job's status now says how an attempt is charged, so these two counts are not needed.
        for hold in sheet["holds"].as_object_mut().unwrap().values_mut() {
            hold["marks"]
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !["interruptions", "refusals"].contains(&&**key));
        }
        assert_whole::<LedgerState>(&sheet);
        let (_copy, store) = specimen.store().await;
        let ledger = Ledger::load(store).await.unwrap();
        assert!(!ledger.state().holds.is_empty());
        assert!(ledger.totals().await.unwrap()[0].cpu_hours > 0.0);
    }
}

#[tokio::test]
async fn after_the_migration_a_changed_digit_in_the_ledger_is_found_and_does_not_count() {
    for specimen in Specimen::all() {
        let (copy, store) = specimen.store().await;
        let load = async || Ledger::load(store.clone()).await.unwrap();
        let before = load().await.state().clone();
        load().await.migrate().await.unwrap();

        let path = copy.path().join("ledger/sheet");
        let mut bytes = fs::read(&path).unwrap();
        let digit = bytes.iter().position(|byte| (b'1'..b'9').contains(byte)).unwrap();
        bytes[digit] += 1;
        fs::write(path, bytes).unwrap();
        assert!(*load().await.state() == before);
    }
}

/// No specimen has enough charges to fill a ledger page, so this test builds a page. A page holds a sheet's entries unchanged.
#[tokio::test]
async fn charges_count_the_same_on_a_page_of_the_ledger() {
    for specimen in Specimen::all() {
        let (copy, store) = specimen.store().await;
        let totals =
            async || json!(Ledger::load(store.clone()).await.unwrap().totals().await.unwrap());
        let before = totals().await;

        let (mut sheet, folder) = (specimen.json("store/ledger/sheet"), copy.path().join("ledger"));
        fs::create_dir(folder.join("pages")).unwrap();
        fs::write(folder.join("pages/0"), sheet["entries"].to_string()).unwrap();
        (sheet["entries"], sheet["pages"]) = (json!([]), json!(1));
        fs::write(folder.join("sheet"), sheet.to_string()).unwrap();
        assert_eq!(totals().await, before);
    }
}

#[tokio::test]
async fn a_policy_has_the_last_good_text_of_its_calendar() {
    for specimen in Specimen::all() {
        let (_copy, store) = specimen.store().await;
        let policies = specimen.objects("HostPolicy").into_iter().map(from_value::<HostPolicy>);
        let policy = policies.flatten().find(|it| !it.spec.schedule.calendars.is_empty()).unwrap();
        let source = &policy.spec.schedule.calendars[0].source;
        let text = store.calendar(&calendars::store_key(&policy.uid().unwrap(), source)).await;
        assert!(text.unwrap().unwrap().starts_with(b"BEGIN:VCALENDAR"));
    }
}

#[tokio::test]
async fn a_finished_job_has_its_log_its_attempt_and_its_outputs() {
    for specimen in Specimen::all() {
        let ((_copy, store), job) = (specimen.store().await, specimen.job("done"));
        let (space, uid) = (specimen.namespace_store(&store).await, job.uid().unwrap());
        assert_eq!(store.log(&uid, 1).read(0).await.unwrap(), "given\n");
        assert_eq!(store.attempts(&uid).await.unwrap().len(), 1);
        let outputs = gleaner_broker::job_files::outputs(&space, &job).await.unwrap();
        assert_eq!(text(&space, &outputs, "output").await, "made\n");
    }
}

#[tokio::test]
async fn an_interrupted_job_has_its_inputs_and_its_checkpoint() {
    for specimen in Specimen::all() {
        let (_copy, store) = specimen.store().await;
        let (space, uid) =
            (specimen.namespace_store(&store).await, specimen.job("saved").uid().unwrap());
        let round = space.checkpoint_to_restore(&uid).await.unwrap().round;
        let checkpoint = Artifact::Checkpoint { round, host: 0, hosts: 1 };
        for (artifact, name, content) in
            [(Artifact::Inputs, "input", "given\n"), (checkpoint, "state", "half\n")]
        {
            let part = space.artifact(&uid, artifact).await.unwrap();
            assert_eq!(text(&space, &part.tree, name).await, content);
        }
    }
}

#[tokio::test]
async fn a_sweep_has_its_plan_and_its_results() {
    for specimen in Specimen::all() {
        let ((_copy, store), sweep) = (specimen.store().await, specimen.job("swept"));
        let plan = store.sweep_plan(&sweep.uid().unwrap()).await.unwrap().unwrap();
        assert_eq!(plan.task_set().count_ones(..), 3);
        let results =
            gleaner_broker::job_files::results(&specimen.namespace_store(&store).await, &sweep)
                .unwrap();
        assert_eq!(results.log(2).await.unwrap(), Some((b"task 3\n".to_vec(), None)));
    }
}

#[test]
fn a_field_that_is_dropped_or_changed_counts_as_lost() {
    let old = json!({"a": [1, {"b": "c"}]});
    assert_eq!(lost(&old, &json!({"a": [1.0, {"b": "c"}], "d": 2})), None);
    assert_eq!(lost(&old, &json!({"a": [1]})).unwrap(), r#".a[1].b, which was "c" and is null"#);
}
