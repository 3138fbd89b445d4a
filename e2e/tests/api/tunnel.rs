//! The command line's connection to the broker.

use gleaner_e2e::{Campus, Laptop, kubectl, noise, tool};
use gleaner_protocol::{api, tls::BrokerVerifier};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// Makes one request with this token, as the command line would, and returns the whole response.
fn get(path: &str, token: &str) -> String {
    let authority =
        kubectl("get configmap -n gleaner-system gleaner-authority").json()["data"]["ca.crt"]
            .take();
    let verifier = BrokerVerifier::new(authority.as_str().unwrap()).unwrap();
    let exchange = async {
        let mut tunnel = verifier.connect(TcpStream::connect("127.0.0.1:7443").await?).await?;
        let upgrade = format!(
            "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: {}\r\n\r\n",
            api::TUNNEL_PROTOCOL
        );
        tunnel.write_all(upgrade.as_bytes()).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(tunnel.read_u8().await?);
        }
        let (mut stream, mut response) = (verifier.connect(tunnel).await?, String::new());
        let request = format!(
            "GET {path} HTTP/1.1\r\nConnection: close\r\n{}: {token}\r\n\r\n",
            api::TOKEN_HEADER
        );
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut response).await.map(|_| response)
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(exchange)
        .unwrap()
}

#[test]
fn the_broker_serves_a_log_only_for_its_own_namespaces_token() {
    let campus = Campus::with_stand_ins();
    campus.apply("mine", &json!({"command": ["echo", "private"]})).succeeds();
    let answer =
        |token: &str| get(&format!("{}?from=1.0", api::log_path(&campus.namespace, "mine")), token);

    let for_gleaner = "create token default --audience=gleaner.dev";
    assert!(answer(&campus.kubectl(for_gleaner).ok()).ends_with("private\n"));
    assert!(answer(&kubectl(for_gleaner).ok()).contains("no right to namespace"));
    assert!(answer(&campus.kubectl("create token default").ok()).contains("no valid token"));
    assert!(answer("").contains("no valid token"));
}

#[test]
fn the_command_line_refuses_a_broker_of_another_authority_and_an_old_one_is_told_to_upgrade() {
    let campus = Campus::with_stand_ins();
    let proxy = "/api/v1/namespaces/gleaner-system/services/https:gleaner:api/proxy";
    kubectl(&format!("get -v=8 --raw {proxy}/v1/namespaces/default/health"))
        .fails_with("upgrade gleaner");

    // An immutable ConfigMap keeps the operator from putting its own certificate back.
    let other =
        kubectl("get secret -n gleaner-system gleaner-agents").json()["data"]["ca.crt"].take();
    let other = tool("base64 --decode").input(other.as_str().unwrap()).ok();
    let patch = json!({"immutable": true, "data": {"ca.crt": other}});
    kubectl("patch configmap -n gleaner-system gleaner-authority -p").arg(&patch).ok();
    campus
        .gleaner("ls")
        .fails_with("cannot prove that it is Gleaner's operator, so nothing was sent to it");
}

#[test]
fn a_large_transfer_is_never_cut() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(200));
    for transfer in [laptop.put("data"), laptop.get("data", "copy")] {
        let (code, _, errors) = transfer.outcome();
        assert_eq!((code, &*errors), (0, ""));
    }
}
