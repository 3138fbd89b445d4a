//! `gleaner store check`, `repair` and `adopt`.

use std::fs;

use gleaner_e2e::{
    Campus, Laptop, account, eventually, kubectl, lab, noise, number, objects, store,
};
use serde_json::json;

use crate::{damage, stored_work::with_a_past};

fn catalog_entry(campus: &Campus, folder: &str, number: u32) -> std::path::PathBuf {
    store().join(format!("namespaces/{}/{folder}/{number:012}", campus.namespace))
}

#[track_caller]
fn assert_reports(command: &str, code: i32, words: &[&str]) {
    let (exit, said, errors) = lab(&format!("run gleaner {command}")).outcome();
    assert!(exit == code && words.iter().all(|it| said.contains(it)), "{exit}\n{said}\n{errors}");
}

#[test]
fn one_lost_object_costs_nothing_and_a_damaged_file_costs_only_itself() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    let charged = with_a_past(&campus, &laptop);
    laptop.write("two/large", [&vec![7; 1 << 20][..], b"its end"].concat());
    laptop.write("two/small", "whole");
    laptop.put("two").ok();
    assert_reports("store check", 0, &["The store is whole."]);
    Laptop::of_user(&campus, "edit")
        .run("gleaner store repair")
        .fails_with("needs the role edit in the namespace gleaner-system");

    campus.operator().stop();
    fs::remove_file(catalog_entry(&campus, "catalog", 2)).unwrap();
    fs::write(store().join("ledger/sheet"), "{").unwrap();
    damage(&campus, b"its end");
    campus.operator().start();
    laptop.get("two", "copy").fails_with("\"large\" was left out: damaged in the store");
    assert_eq!(laptop.text("copy/small"), "whole");
    assert_reports("doctor", 1, &["The store is damaged, with 3 faults."]);
    assert_reports("store check", 1, &["catalog/000000000002", "ledger/sheet", "\"two/large\""]);
    assert_reports(
        "store repair",
        1,
        &["\"two/large.damaged\", with zeros in place of 7 B", "1 of them with a loss"],
    );
    assert_reports("store check", 0, &["The store is whole."]);
    assert_eq!(campus.gleaner("usage").json()[0]["credits"], charged);
}

#[test]
fn a_lost_catalog_entry_and_a_lost_ledger_stop_nothing_else_and_are_rebuilt() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    let charged = with_a_past(&campus, &laptop);
    laptop.write("last", "last");
    laptop.put("last").ok();

    campus.operator().stop();
    for (folder, number) in
        [("catalog", 0), ("catalog-copy", 0), ("catalog", 1), ("catalog-copy", 1)]
    {
        fs::remove_file(catalog_entry(&campus, folder, number)).unwrap();
    }
    for name in ["ledger/sheet", "ledger/sheet.copy"] {
        fs::write(store().join(name), "{").unwrap();
    }
    campus.operator().start();
    campus.gleaner("ls").fails_with("gleaner store repair");
    campus.gleaner("usage").fails_with("gleaner store repair");
    lab("run gleaner -n default put README.md README.md").ok();
    assert_reports("store repair", 1, &["1 output file", "lost+found: 2 MiB", "Balances"]);
    assert_reports("store check", 0, &["The store is whole."]);

    assert_eq!(laptop.list("."), ["last", "lost+found", "outputs"]);
    laptop.fetch(&campus.job("past")).ok();
    campus.script("later", json!({}), "sleep 2").succeeds();
    account(&campus, |held, now| held == 0.0 && now > charged + 1.0);
}

#[test]
fn a_new_namespace_gets_the_files_and_charges_of_a_deleted_one_only_by_adopting_them() {
    let campus = Campus::with_stand_ins();
    let (laptop, name) = (Laptop::of(&campus), &campus.namespace);
    let charged = with_a_past(&campus, &laptop);
    // This cluster runs no namespace controller, so the test empties and finalizes the namespace itself.
    campus.job("past").delete();
    kubectl(&format!("delete namespace {name} --wait=false")).ok();
    let mut namespace = objects("namespaces").named(name).get();
    namespace["spec"] = json!({});
    kubectl(&format!("replace --raw /api/v1/namespaces/{name}/finalize -f -"))
        .input(&namespace)
        .ok();
    kubectl(&format!("create namespace {name}")).ok();

    assert_eq!(laptop.list("."), [""; 0]);
    account(&campus, |_, charged| charged == 0.0);
    assert_eq!(campus.gleaner("usage").json(), json!([]));
    laptop.write("own", "own");
    laptop.put("own").ok();
    campus.operator().restart();
    assert_reports("store check", 0, &["orphan", "2 files", "its charges"]);

    assert_reports(&format!("store adopt {name}"), 0, &["has adopted 2 files"]);
    assert_eq!(laptop.list("."), ["data", "outputs", "own"]);
    laptop.get("data", "copy").ok();
    assert!(laptop.read("copy") == noise(2));
    let status = account(&campus, |_, now| now > 0.0);
    assert!((number(&status["charged"]) - charged).abs() < 0.001, "{status}");
    eventually("the job's charge is listed", || {
        campus.gleaner("usage").json()[0]["name"] == "past"
    });
    lab(&format!("run gleaner store adopt {name}")).fails_with("has left anything");
}
