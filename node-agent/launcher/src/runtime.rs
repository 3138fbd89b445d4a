//! Bridges between asynchronous and blocking code.

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // Dropping the runtime would wait for a thread that may be blocked reading standard input.
    runtime.shutdown_background();
    result
}

/// Runs `work` on a blocking thread, so that a slow disk does not delay the heartbeat.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("it is not cancelled, and a panic aborts")
}
