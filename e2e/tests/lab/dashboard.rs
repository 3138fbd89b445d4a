//! The dashboard, in a real browser. Screenshots are left in `tmp/dashboard` of Cargo's target directory.

use std::{fs, path::Path};

use gleaner_e2e::{
    Browser, Campus, Job, Laptop, Server, count_to, eventually, eventually_some, kubectl, lab, on,
    only, tool,
};
use serde_json::{Value, json};

use crate::{after, cluster, night};

#[track_caller]
fn shows(browser: &Browser, address: &str, words: &[&str]) {
    eventually(&format!("{address} shows {words:?}"), || {
        browser.visit(address);
        let text = browser.text();
        words.iter().all(|words| text.contains(words))
    });
}

/// The least contrast of any text against the page, as WCAG reckons it.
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
    let (campus, browser, address) = (Campus::enter(), Browser::open(), lab("dashboard").ok());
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
    cluster(
        &campus,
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

#[test]
fn it_is_reached_only_with_rights_unless_it_is_opened_and_then_shows_what_observing_forgoes() {
    let campus = Campus::enter();
    let [editor, viewer] = ["edit", "view"].map(|role| Laptop::of_user(&campus, role));
    viewer.run("gleaner dashboard --port 0").fails_with("this takes the role edit");
    editor
        .run("gleaner dashboard --port 0 -A")
        .fails_with("this takes the role edit in gleaner-system");
    let server =
        Server::start(editor.run("exec gleaner dashboard --port 0"), |line| Some(line.to_owned()));
    let fetch = |flags| {
        tool(&format!("curl --disable --silent --noproxy * {flags} {}", server.address)).ok()
    };
    assert!(
        fetch("")
            .contains(&format!("Only the jobs of the namespace {} are named", campus.namespace))
    );
    assert_eq!(fetch("--header Host:site.example"), "This answers only as localhost.");

    let from_a_desktop = || {
        let pods = kubectl("get pods -n gleaner-system -l app.kubernetes.io/name=gleaner-operator")
            .items();
        let address =
            pods.first().map_or(&Value::Null, |pod| &pod["status"]["podIP"]).as_str()?.to_owned();
        let script = format!(
            "exec 3<>/dev/tcp/{address}/8080 && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
        );
        let (code, page, _) = on("desk-1", "exec bash").input(&script).outcome();
        (code == 0).then_some(page)
    };
    assert_eq!(from_a_desktop(), None);
    campus.configure("dashboard.open=true");
    campus.policy("trial", &json!({"mode": "Observe"}));
    eventually_some("it shows the gain", || {
        from_a_desktop().filter(|page| page.contains("could have lent"))
    });
    let through_the_service =
        "get --raw /api/v1/namespaces/gleaner-system/services/gleaner-dashboard:http/proxy/";
    eventually("its Service leads there", || {
        kubectl(through_the_service).outcome().1.contains("<h1>Campus</h1>")
    });
}
