//! What is learned from made-up weeks, through the public interface.

#![cfg(test)]

mod history;
mod runs;
