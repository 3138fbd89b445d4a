//! The remote shell's server, which runs commands and transfers files for callers that hold this attempt's certificate.

use std::{cell::OnceCell, fs, io, os::fd::OwnedFd, pin::pin, time::Duration};

use anyhow::{Context, bail};
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, stream};
use gleaner_protocol::{
    listener::{HandshakeLimits, Listener, Unauthenticated},
    shell::{Answer, Call, Script},
    tls::{self, Acceptor},
    wire::{self, Link},
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, unix::pipe},
    sync::Semaphore,
    time::timeout,
};

use super::files::FileExchange;
use crate::{
    checkpoint::{self, Checkpointer},
    heartbeat,
    pieces::pieces,
    processes::{Process, Streams, code_of},
    supervisor::Supervisor,
};

/// How many remote shells, copies and greetings are served at once. Further callers wait, and count as pending handshakes.
const WORK_SLOTS: usize = 256;
/// Heartbeats and captures have slots of their own, so that a job's remote shells cannot make them wait.
const CONTROL_SLOTS: usize = 8;
const HANDSHAKE_LIMITS: HandshakeLimits = HandshakeLimits {
    max_pending: 256,
    grace: Duration::from_secs(2),
    timeout: Duration::from_secs(20),
};

/// How long a caller that has been answered may take to hang up.
const HANG_UP_LIMIT: Duration = Duration::from_secs(30);

pub struct Server<'a> {
    pub acceptor: Acceptor,
    /// The name in this attempt's certificate.
    pub certificate_name: String,
    pub supervisor: &'a Supervisor,
    pub files: FileExchange<'a>,
    pub checkpointer: &'a OnceCell<Checkpointer<'a>>,
}

struct Slots {
    work: Semaphore,
    control: Semaphore,
}

impl Server<'_> {
    pub async fn serve(&self, listener: TcpListener) {
        let slots =
            Slots { work: Semaphore::new(WORK_SLOTS), control: Semaphore::new(CONTROL_SLOTS) };
        let callers =
            stream::unfold(Listener::new(listener, HANDSHAKE_LIMITS), async |mut listener| {
                Some((listener.next().await, listener))
            });
        // Errors are left for the caller to report. The container's output belongs to the job, so failed connections are not
        // logged there.
        callers
            .for_each_concurrent(None, async |caller| drop(self.answer(caller, &slots).await))
            .await;
    }

    async fn answer(
        &self,
        (caller, unauthenticated): (TcpStream, Unauthenticated),
        slots: &Slots,
    ) -> anyhow::Result<()> {
        let admission = async {
            let stream = self.acceptor.accept(caller).await?;
            if !tls::holds_certificate(&stream, &self.certificate_name) {
                return Err(io::Error::other("the caller belongs to another attempt"));
            }
            let mut link: Link<Call, Answer> = wire::link(stream);
            let call = link.try_next().await?;
            let slots = match call {
                Some(Call::Heartbeat { .. } | Call::Capture(_)) => &slots.control,
                _ => &slots.work,
            };
            Ok((link, call, slots.acquire().await))
        };
        let (mut link, call, _slot) = unauthenticated.run_handshake(admission).await?;
        let answer = match call {
            Some(Call::Greet) => Answer::Greeted,
            Some(Call::Heartbeat { run }) => {
                wire::detect_loss(link.get_ref().get_ref().0)?;
                heartbeat::follow(link, run, &self.supervisor.gate).await;
                return Ok(());
            }
            Some(Call::Files) => {
                return Ok(self.files.serve(wire::into_file_link(link)).await?);
            }
            Some(Call::Capture(step)) => {
                let checkpointer =
                    self.checkpointer.get().context("the job takes no checkpoints")?;
                return checkpoint::follow(checkpointer, link, step).await;
            }
            Some(Call::Sync { from, patterns, keep }) => {
                match self.files.pull(from, patterns, keep).await {
                    Ok(unmatched) => Answer::Synced { unmatched },
                    Err(error) => Answer::Refused { why: format!("{error:#}") },
                }
            }
            Some(Call::Run(script)) => match self.start(script).await {
                Ok(mut process) => {
                    supervise(&mut process, &mut link).await.inspect_err(|_| process.hang_up())?
                }
                Err(error) => Answer::Refused { why: format!("{error:#}") },
            },
            _ => bail!("the caller sent no request"),
        };
        link.send(answer).await?;
        // Closing with input unread would reset the connection, and could lose the answer.
        Ok(timeout(HANG_UP_LIMIT, link.try_for_each(async |_| Ok(()))).await??)
    }

    async fn start(&self, script: Script) -> anyhow::Result<Process> {
        self.supervisor.gate.granted().await;
        let mut command =
            self.supervisor.environment.command(&["/bin/sh".into(), "-c".into(), script.text]);
        // Hosts share no files, so a directory that the caller made is not here yet.
        if let Some(directory) = script.directory.filter(|path| fs::create_dir_all(path).is_ok()) {
            command.current_dir(directory);
        }
        for (name, value) in script.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }

        let program = command.get_program().to_owned();
        let spawned = self.supervisor.processes.spawn(command, Streams::Piped);
        spawned.with_context(|| format!("cannot run {}", program.display()))
    }
}

/// Carries input and output until the process has exited and closed both outputs.
async fn supervise(process: &mut Process, link: &mut Link<Call, Answer>) -> anyhow::Result<Answer> {
    let child = &mut process.child;
    let stdin = pipe::Sender::from_owned_fd(end_of(child.stdin.take())?)?;
    let stdout = pieces(pipe::Receiver::from_owned_fd(end_of(child.stdout.take())?)?);
    let stderr = pieces(pipe::Receiver::from_owned_fd(end_of(child.stderr.take())?)?);

    let (mut answers, calls) = link.split();
    let output = async {
        let both = stream::select(stdout.map_ok(Answer::Stdout), stderr.map_ok(Answer::Stderr));
        answers.send_all(&mut pin!(both)).await?;
        let status = (&mut process.exit).await?;
        Ok(Answer::Exited { code: code_of(status) })
    };
    tokio::select! {
        answer = output => answer,
        () = forward_stdin(stdin, calls) => bail!("the caller hung up"),
    }
}

fn end_of(pipe: Option<impl Into<OwnedFd>>) -> io::Result<OwnedFd> {
    pipe.map(Into::into).ok_or_else(|| io::ErrorKind::BrokenPipe.into())
}

/// Forwards input for as long as the process accepts it, and returns when the caller has disconnected.
async fn forward_stdin(
    stdin: pipe::Sender,
    mut calls: impl Stream<Item = io::Result<Call>> + Unpin,
) {
    let mut stdin = Some(stdin);
    while let Some(Ok(call)) = calls.next().await {
        let taken = match (call, &mut stdin) {
            (Call::Stdin(bytes), Some(pipe)) => pipe.write_all(&bytes).await.is_ok(),
            _ => false,
        };
        if !taken {
            stdin = None;
        }
    }
}
