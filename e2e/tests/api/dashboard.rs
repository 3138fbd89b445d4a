//! The dashboard, in a real browser. Screenshots are left in `tmp/dashboard` of Cargo's target directory.

use std::{fs, path::Path};

use gleaner_e2e::{Browser, Campus, Job, after, count_to, eventually, lab, night, only, tool};
use serde_json::json;

#[track_caller]
fn shows(browser: &Browser, address: &str, words: &[&str]) {
    eventually(&format!("{address} shows {words:?}"), || {
        browser.visit(address);
        let text = browser.text();
        words.iter().all(|words| text.contains(words))
    });
}

/// The lowest contrast ratio of any text against the page's background, as WCAG defines it.
fn contrast(browser: &Browser) -> f64 {
    let colours = browser.evaluate(
        "getComputedStyle(document.body).backgroundColor + [...document.querySelectorAll('body *')].map(it => getComputedStyle(it).color).join('')",
    );
    let luminance = |colour: &str| -> f64 {
        let parts = colour
            .trim_start_matches("rgb(")
            .split(", ")
            .map(|part| part.parse::<f64>().unwrap() / 255.0);
        parts
            .zip([0.2126, 0.7152, 0.0722])
            .map(|(part, weight)| weight * ((part + 0.055) / 1.055).powf(2.4))
            .sum::<f64>()
            + 0.05
    };
    let all: Vec<_> = colours.as_str().unwrap().split_terminator(')').map(luminance).collect();
    all[1..].iter().map(|text| (text / all[0]).max(all[0] / text)).fold(f64::MAX, f64::min)
}

fn follow_by_keyboard(browser: &Browser, link: &str) {
    let is_reached = (0..40).any(|_| {
        browser.press(Browser::TAB);
        browser.evaluate("document.activeElement.innerText") == link
    });
    assert!(
        is_reached
            && browser.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid",
        "{link}"
    );
    let before = browser.evaluate("location.href");
    browser.press(Browser::ENTER);
    eventually("the next page has come", || {
        let now = browser.evaluate("document.readyState == 'complete' ? location.href : null");
        now.is_string() && now != before
    });
}

#[test]
fn it_shows_the_campus_the_plan_and_a_jobs_attempts_on_any_screen_and_by_keyboard() {
    let campus = Campus::with_stand_ins();
    // The dashboard samples the desktops at startup and every 5 s. The restart makes sure of a sample before the login.
    campus.operator().restart();
    let (browser, address) = (Browser::open(), lab("dashboard").ok());
    let at = |query: &str| format!("{address}?paused=true&{query}");
    let mut terms = only(&["desk-5", "desk-6"]);
    (terms["timeZone"], terms["closed"]) = (json!("UTC"), night().0);
    campus.policy("classes", &terms);
    let (namespace, in_room_a) = (&campus.namespace, only(&["desk-1", "desk-2", "desk-3"]));
    let spec = json!({"hosts": 2, "walltime": "6h", "placement": in_room_a, "env": [{"name": "KEY", "value": "secret"}]});
    let wing = campus.script("wing", spec.clone(), &format!("echo secret; {}", Job::WORK_AND_WAIT));
    let desk = wing.runs(1).remove(0);
    wing.prints("worked");
    campus.login(&desk);
    wing.runs(2);
    campus.apply("later", &spec);
    campus.virtual_cluster(
        "workshop",
        &json!({"hosts": 3, "walltime": "2h", "startAt": after(20 * 3600)}),
    );
    let spec = json!({"placement": only(&["desk-4"]), "walltime": "10m", "sweep": count_to(5)});
    campus.script("angles", spec, &format!("[ $N -le 2 ] || {}", Job::WAIT));

    let job = |name| at(&format!("page=job&namespace={namespace}&name={name}"));
    let (wing, seated) = (format!("{namespace}/wing"), format!("{desk} In use"));
    let pages: [(_, _, &[&str]); 8] = [
        ("campus", at(""), &["2 jobs running", "campus/main/a 3 working 1 in use", "give-back"]),
        (
            "room",
            at("page=room&name=campus/main/a"),
            &[&seated, "Somebody is logged in.", &wing, "The last 7 days"],
        ),
        (
            "plan",
            at("page=plan"),
            &[
                "2 desktops, closed from",
                "wing 2 hosts, held until",
                "later 2 hosts, planned from",
                "3 hosts, reserved from",
            ],
        ),
        ("jobs", at("page=jobs"), &["2 of 5 tasks", "later Pending Planned for"]),
        ("job", job("wing"), &["Interruptions 1", &format!("1 {desk}, "), "OwnerReturned"]),
        ("waiting", job("later"), &["Pending", "Needs 2 hosts"]),
        ("network", at("page=network"), &["is not measured", "a room of 4", "desk-6"]),
        ("totals", at("page=totals"), &["core-hours harvested", namespace, "≤ 10 ms"]),
    ];
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dashboard");
    fs::create_dir_all(&folder).unwrap();
    for (name, address, words) in pages {
        shows(&browser, &address, words);
        assert!(
            !browser.evaluate("document.documentElement.outerHTML").to_string().contains("secret")
        );
        assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
        for (width, scheme) in [(1100, "light"), (360, "dark")] {
            browser.emulate(width, scheme);
            let picture = tool("base64 --decode").input(&browser.screenshot()).bytes();
            fs::write(folder.join(format!("{name}-{scheme}.png")), picture).unwrap();
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} at {width}"
            );
            assert!(contrast(&browser) >= 4.5, "{name} in {scheme}: {}", contrast(&browser));
        }
    }

    browser.visit(&at("page=room&name=%3Cimg%20src=x%3E"));
    assert_eq!(browser.evaluate("document.querySelector('h1').innerText"), "<img src=x>");
    for link in ["Campus", "campus/main/b", "Resume updates"] {
        follow_by_keyboard(&browser, link);
    }
    campus.login("desk-6");
    eventually("the page has changed by itself", || browser.text().contains("desk-6 In use"));
}
