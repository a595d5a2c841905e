// SPDX-License-Identifier: GPL-2.0

//! The model's own tests. They drive it through its BAR and memory, on a clock of their own.

mod commands;
mod data;
mod driver;
mod faults;
mod fuzz;
mod layouts;
mod umr;
mod verbs;
