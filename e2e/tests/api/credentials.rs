//! What the broker gives to whoever holds an attempt's credentials, as root on a desktop does.

use std::{net::SocketAddr, time::Duration};

use futures::{SinkExt, TryStreamExt};
use gleaner_e2e::{Campus, Job, Laptop, count_to, kubectl, lab, only, tool};
use gleaner_files::{Chunk, Name};
use gleaner_protocol::{
    Assignment, AttemptId, VERSION,
    broker::{FromBroker, FromLauncher, Hello},
    files::{HostRequest, Reply, Request, UserRequest},
    tasks::{FromWorker, ToWorker},
    tls::{BROKER_NAME, Credentials},
    wire::{self, Link},
};
use serde_json::json;

fn credentials(namespace: &str, secret: &str) -> Credentials {
    let data = kubectl(&format!("get secret -n {namespace} {secret}")).json()["data"].take();
    let [authority, certificate, private_key] = ["ca.crt", "tls.crt", "tls.key"]
        .map(|key| tool("base64 --decode").input(data[key].as_str().unwrap()).ok());
    Credentials { authority, certificate, private_key }
}

fn attempt(job: &Job<'_>) -> AttemptId {
    let pod = job.pod(0);
    let text = pod["spec"]["containers"][0]["command"][2].as_str().unwrap();
    serde_json::from_str::<Assignment>(text).unwrap().attempt
}

/// The credentials that a caller presents, and the attempt that it claims to be.
#[derive(Clone, Copy)]
struct Caller<'a>(&'a Credentials, &'a AttemptId);

impl Caller<'_> {
    /// Connects to the broker, greets it, and runs `talk`. Returns `None` if the broker closes the connection.
    fn converse<T>(
        self,
        greeting: fn(Hello) -> FromLauncher,
        talk: impl AsyncFnOnce(Link<FromBroker, FromLauncher>) -> Option<T>,
    ) -> Option<T> {
        let address = SocketAddr::from(([127, 0, 0, 1], 7475));
        let hello =
            Hello { version: VERSION, attempt: self.1.clone(), host: 0, address: address.ip() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let (dialer, patience) = (self.0.dialer().unwrap(), Duration::from_mins(1));
            let mut link = wire::link(dialer.dial(address, BROKER_NAME, patience).await.unwrap());
            link.send(greeting(hello)).await.ok()?;
            tokio::time::timeout(patience, talk(link)).await.unwrap()
        })
    }

    fn dismissal(self) -> Option<String> {
        self.converse(FromLauncher::Hello, async |mut link| {
            match link.try_next().await.ok()?? {
                FromBroker::Dismissed { why } => Some(why),
                other => panic!("it is let in, and told {other:?}"),
            }
        })
    }

    fn ask(self, request: Request) -> Option<Reply> {
        self.converse(FromLauncher::Files, async |link| {
            let mut link: Link<Reply, Request> = wire::into_file_link(link);
            link.send(request).await.ok()?;
            link.try_next().await.ok()?
        })
    }

    fn is_offered_tasks(self) -> bool {
        let first = self.converse(FromLauncher::Tasks, async |link| {
            wire::into_file_link::<ToWorker, FromWorker, _, _>(link).try_next().await.ok()?
        });
        first.is_some()
    }
}

#[test]
fn they_open_only_that_attempts_orders_tasks_and_files_and_only_while_it_lasts() {
    let campus = Campus::with_stand_ins();
    let (mine, inputs) = (campus.occupy("desk-1"), || Request::Host(HostRequest::Inputs));
    let spec = json!({"placement": only(&["desk-2"]), "sweep": count_to(1)});
    let theirs = campus.script("theirs", spec, Job::WAIT);
    let [my_key, their_key] =
        [&mine, &theirs].map(|job| credentials(&campus.namespace, &job.secret_name()));
    let [my_attempt, their_attempt] = [&mine, &theirs].map(attempt);
    let (me, them) = (Caller(&my_key, &my_attempt), Caller(&their_key, &their_attempt));
    assert!(them.is_offered_tasks() && them.ask(inputs()).is_some());

    let impostor = Caller(&my_key, &their_attempt);
    assert!(impostor.dismissal().unwrap().contains("not the credentials of"));
    assert!(!impostor.is_offered_tasks() && impostor.ask(inputs()).is_none());
    let agents = credentials("gleaner-system", "gleaner-agents");
    let agents = Credentials { authority: my_key.authority.clone(), ..agents };
    assert_eq!(Caller(&agents, &my_attempt).dismissal(), None);

    let listing = me.ask(Request::User(UserRequest::List(Name::default())));
    assert!(matches!(listing, Some(Reply::Refused { .. })), "{listing:?}");
    let laptop = Laptop::of(&campus);
    laptop.write("secret", "of another namespace");

    lab("run gleaner -n default put").arg(&laptop.path("secret").display()).arg("secret").ok();
    let read = || Request::Read(vec![Chunk::of(b"of another namespace")]);
    let chunks = me.ask(read());
    assert!(matches!(chunks, Some(Reply::Damaged(_))), "{chunks:?}");
    let elsewhere = AttemptId { namespace: "default".to_owned(), ..my_attempt.clone() };
    assert!(Caller(&my_key, &elsewhere).ask(read()).is_none());

    mine.finish();
    mine.succeeds();
    campus.objects("secrets").with_labels("gleaner.dev/job=desk-1").until_gone();
    assert_eq!(me.dismissal().unwrap(), "this attempt is over");
    assert!(me.ask(inputs()).is_none());
}
