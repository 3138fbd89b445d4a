//! Headless Chromium, driven through its WebDriver.

use std::{
    io::{self, BufRead, BufReader, Read},
    process::Child,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::Run;

/// A program that serves on the loopback until this is dropped.
pub struct Server {
    process: Child,
    pub address: String,
}

pub struct Browser {
    session: String,
    _driver: Server,
}

impl Server {
    /// Starts the program, and waits until `address` finds the server's address in a line of its output.
    pub fn start(mut run: Run, address: impl Fn(&str) -> Option<String>) -> Self {
        let mut process = run.start();
        let mut lines = BufReader::new(process.stdout.as_mut().expect("it was piped")).lines();
        let Some(address) = lines.find_map(|line| address(&line.ok()?)) else {
            panic!("it has not started: {:?}", process.wait_with_output())
        };
        discard(process.stdout.take());
        discard(process.stderr.take());
        Self { process, address }
    }
}

/// Drains a pipe in the background, because a full pipe would block the program.
fn discard(pipe: Option<impl Read + Send + 'static>) {
    thread::spawn(|| pipe.map(|mut pipe| io::copy(&mut pipe, &mut io::sink())));
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";

    pub fn open() -> Self {
        let driver = Server::start(crate::lab("browser"), |line| {
            let port = line.split_once("started successfully on port ")?.1;
            Some(format!("http://127.0.0.1:{}", port.trim_end_matches('.')))
        });
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wish =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let made = post(&format!("{}/session", driver.address), &wish);
        let id = made["sessionId"].as_str().unwrap_or_else(|| panic!("no browser: {made}"));
        Self { session: format!("{}/session/{id}", driver.address), _driver: driver }
    }

    pub fn visit(&self, address: &str) {
        self.order("url", &json!({"url": address}));
    }

    /// The value of an expression, or null while the page is being replaced.
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return [{expression}]"), "args": []});
        post(&format!("{}/execute/sync", self.session), &script).get(0).cloned().unwrap_or_default()
    }

    /// The page's text, with single spaces between the words.
    pub fn text(&self) -> String {
        let text = self.evaluate("document.body.innerText");
        text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn press(&self, key: &str) {
        let strokes =
            [json!({"type": "keyDown", "value": key}), json!({"type": "keyUp", "value": key})];
        self.order(
            "actions",
            &json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}),
        );
    }

    /// `scheme` is `light` or `dark`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (command, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]
        {
            self.order(
                "goog/cdp/execute",
                &json!({"cmd": format!("Emulation.{command}"), "params": params}),
            );
        }
    }

    /// The whole page as a PNG, in Base64.
    pub fn screenshot(&self) -> String {
        let capture =
            json!({"cmd": "Page.captureScreenshot", "params": {"captureBeyondViewport": true}});
        self.order("goog/cdp/execute", &capture)["data"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn order(&self, command: &str, body: &Value) -> Value {
        let answer = post(&format!("{}/{command}", self.session), body);
        assert!(answer["error"].is_null(), "{command}: {answer}");
        answer
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        agent().delete(&self.session).call().ok();
    }
}

fn agent() -> ureq::Agent {
    let settings = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    settings.timeout_global(Some(Duration::from_mins(2))).build().into()
}

fn post(address: &str, body: &Value) -> Value {
    let mut answer = agent().post(address).send(body.to_string()).expect("the driver answers");
    serde_json::from_reader::<_, Value>(BufReader::new(answer.body_mut().as_reader()))
        .expect("it speaks JSON")["value"]
        .take()
}
