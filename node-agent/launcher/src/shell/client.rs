//! The remote shell's client: `gleaner-rsh HOST COMMAND...`.

use std::{
    env,
    ffi::{OsStr, OsString},
    future::ready,
    pin::pin,
};

use anyhow::{Context, bail};
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, stream};
use gleaner_protocol::shell::{Answer, Call, Script};
use tokio::io::{self, AsyncWrite, AsyncWriteExt};

use crate::{gang::Gang, pieces::pieces};

/// Runs a command on another host as ssh would, and returns its exit code.
pub async fn call(arguments: Vec<OsString>) -> anyhow::Result<u8> {
    let Some((host, words)) = arguments
        .split_first()
        .filter(|(host, words)| !words.is_empty() && !host.as_encoded_bytes().starts_with(b"-"))
    else {
        bail!("usage: gleaner-rsh HOST COMMAND... (it takes no options)");
    };
    let gang = Gang::read()?;
    let peer = gang.find(&host.to_string_lossy())?.clone();
    let (mut calls, answers) = gang.call(&peer).await?.split();

    let script = Script {
        text: words.join(OsStr::new(" ")),
        directory: env::current_dir().ok(),
        environment: gang.baseline.changes_to(env::vars_os()),
    };
    // A read error on standard input is treated as the end of the input.
    let input = pieces(io::stdin()).filter_map(|piece| ready(piece.ok().map(Call::Stdin)));
    let outgoing = stream::iter([Call::Run(script)]).chain(input);
    let outgoing = outgoing.chain(stream::iter([Call::StdinClosed]));
    let sending = async {
        // The command may exit before its input ends, so a send error is ignored. The answers carry the result.
        calls.send_all(&mut pin!(outgoing.map(Ok))).await.ok();
        std::future::pending().await
    };
    tokio::select! {
        code = relay(answers) => code.with_context(|| format!("on {}", peer.name)),
        never = sending => never,
    }
}

async fn relay(mut answers: impl Stream<Item = io::Result<Answer>> + Unpin) -> anyhow::Result<u8> {
    let (mut stdout, mut stderr) = (io::stdout(), io::stderr());
    loop {
        match answers.try_next().await.ok().flatten() {
            Some(Answer::Stdout(bytes)) => write(&mut stdout, &bytes).await?,
            Some(Answer::Stderr(bytes)) => write(&mut stderr, &bytes).await?,
            Some(Answer::Exited { code }) => return Ok(code),
            Some(Answer::Refused { why }) => bail!("{why}"),
            _ => bail!("the connection was lost; the desktop's user may have returned"),
        }
    }
}

async fn write(output: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    output.write_all(bytes).await?;
    output.flush().await
}
