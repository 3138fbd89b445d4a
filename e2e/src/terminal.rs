//! A command on a real pseudo-terminal, at which a test types.

use std::{
    io::{Read, Write},
    process::Child,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use crate::{Run, eventually, eventually_some};

pub struct Terminal {
    child: Child,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn open(run: Run) -> Self {
        let (mut child, screen) = (run.on_terminal().start(), Arc::new(Mutex::new(Vec::new())));
        let (mut output, shown) = (child.stdout.take().expect("it was piped"), screen.clone());
        thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                shown.lock().unwrap_or_else(PoisonError::into_inner).extend(&piece[..length]);
            }
        });
        Self { child, screen }
    }

    pub fn types(&mut self, keys: &str) {
        let keyboard = self.child.stdin.as_mut().expect("it was piped");
        keyboard.write_all(keys.as_bytes()).expect("the terminal is open");
    }

    /// Everything that the terminal has shown so far.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap_or_else(PoisonError::into_inner))
            .into_owned()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || self.screen().contains(text));
    }

    /// Waits for the command's exit code.
    #[track_caller]
    pub fn ends(&mut self) -> Option<i32> {
        let ended = eventually_some("the command ends", || {
            self.child.try_wait().expect("it is the test's child")
        });
        ended.code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The terminal has shown:\n{}", self.screen());
        }
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
