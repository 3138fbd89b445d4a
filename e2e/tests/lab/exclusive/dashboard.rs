//! Who can reach the dashboard.

use gleaner_e2e::{Campus, Laptop, Server, eventually, eventually_some, kubectl, on, tool};
use serde_json::{Value, json};

#[test]
fn it_is_reached_only_with_rights_unless_it_is_opened_and_then_shows_what_observing_forgoes() {
    let campus = Campus::exclusive();
    let [editor, viewer] = ["edit", "view"].map(|role| Laptop::of_user(&campus, role));
    viewer.run("gleaner dashboard --port 0").fails_with("needs the role edit");
    editor
        .run("gleaner dashboard --port 0 -A")
        .fails_with("needs the role edit in the namespace gleaner-system");
    let server =
        Server::start(editor.run("exec gleaner dashboard --port 0"), |line| Some(line.to_owned()));
    let fetch = |flags| {
        tool(&format!("curl --disable --silent --noproxy * {flags} {}", server.address)).ok()
    };
    assert!(
        fetch("").contains(&format!(
            "Only jobs in the namespace {} are shown by name",
            campus.namespace
        ))
    );
    assert_eq!(
        fetch("--header Host:site.example"),
        "The dashboard answers only requests for localhost."
    );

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
