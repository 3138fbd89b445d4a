//! The planner, judged from outside: by cases, and by properties of random plans.

#![cfg(test)]

mod campus;
mod cases;
mod properties;
