// SPDX-License-Identifier: GPL-2.0

//! Runs tests on every core and counts the results.

use super::{Case, Test, TOPICS};
use crate::kernel::Impl;
use crate::vm::Boot;
use anyhow::{anyhow, ensure, Result};
use glob::Pattern;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub enum Set {
    Quick,
    Soak,
}

/// The results so far, each with its name.
#[derive(Default)]
pub struct Report(Mutex<Vec<(String, Result<()>)>>);

impl Report {
    pub fn add(&self, name: &str, result: Result<()>) {
        match &result {
            Ok(()) => println!("ok      {name}"),
            Err(error) => println!("FAILED  {name}: {error:#}"),
        }
        let mut results = self.0.lock().expect("nothing panics under this lock");
        results.push((name.into(), result));
    }
}

/// Runs `tests`, prints the count as the last line, and fails if any did.
pub fn tally(tests: impl FnOnce(&Report) -> Result<()>) -> Result<()> {
    let report = Report::default();
    let result = tests(&report);
    let results = report.0.into_inner()?;
    let mut failed = 0;
    for (name, result) in &results {
        if let Err(error) = result {
            let cause = format!("{error:#}");
            println!(
                "failed: {name}: {}",
                cause.trim().lines().next().unwrap_or("")
            );
            failed += 1;
        }
    }
    result?;
    println!("{} passed, {failed} failed", results.len() - failed);
    if failed > 0 {
        std::process::exit(1);
    }
    Ok(())
}

/// Turns a failed `assert!` into an error.
fn guarded<T>(test: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(test)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}

fn run_cases(name: &str, boot: Boot, cases: &[&Case], report: &Report) -> Result<()> {
    let mut running = None;
    for (case, test) in cases {
        let mut vm = running.take().map_or_else(|| boot.start(name), Ok)?;
        let result = guarded(|| test(&mut vm));
        // What a failed case leaves behind must not fail the next.
        running = result.is_ok().then_some(vm);
        report.add(&format!("{name}/{case} [{}]", boot.imp), result);
    }
    running.map_or(Ok(()), |vm| vm.finish())
}

type Job<'a> = (String, Box<dyn FnOnce() -> Result<()> + Send + 'a>);

fn jobs<'a>(
    test: &'a Test,
    wanted: impl Fn(&str) -> bool,
    report: &'a Report,
) -> Result<Vec<Job<'a>>> {
    let mut jobs: Vec<Job> = Vec::new();
    match *test {
        Test::Host(name, test) if wanted(name) => {
            let job = move || test().map(|()| report.add(name, Ok(())));
            jobs.push((name.into(), Box::new(job)));
        }
        Test::Many(name, test) if wanted(name) => {
            jobs.push((name.into(), Box::new(move || test(report))));
        }
        Test::Guest { name, boot, cases } => {
            for imp in Impl::under_test()? {
                let cases = cases
                    .iter()
                    .filter(|(case, _)| wanted(&format!("{name}/{case}")));
                let cases: Vec<_> = cases.collect();
                if !cases.is_empty() {
                    let job = move || run_cases(name, boot().with(imp), &cases, report);
                    jobs.push((format!("{name} [{imp}]"), Box::new(job)));
                }
            }
        }
        Test::Host(..) | Test::Many(..) => {}
    }
    Ok(jobs)
}

/// Tells whether a name matches one of the globs in `filter`.
fn matcher(filter: &str) -> Result<impl Fn(&str) -> bool> {
    let globs = filter.split_whitespace().map(Pattern::new);
    let globs = globs.collect::<Result<Vec<_>, _>>()?;
    Ok(move |name: &str| globs.iter().any(|glob| glob.matches(name)))
}

/// Runs `check` on each of `rows` whose name matches `filter`, one after the other.
pub fn each<'a, T>(
    rows: &'a [(&str, T)],
    filter: &str,
    check: impl Fn(&str, &'a T) -> Result<String>,
) -> Result<()> {
    let wanted = matcher(filter)?;
    let rows: Vec<_> = rows.iter().filter(|(name, _)| wanted(name)).collect();
    ensure!(!rows.is_empty(), "nothing matches '{filter}'");
    tally(|report| {
        for (name, row) in rows {
            match check(name, row) {
                Ok(outcome) => report.add(&format!("{name}: {outcome}"), Ok(())),
                Err(error) => report.add(name, Err(error)),
            }
        }
        Ok(())
    })
}

/// Runs the tests of `set` that match one of the globs in `filter`.
pub fn run(set: Set, filter: &str) -> Result<()> {
    let matches = matcher(filter)?;
    let wanted = |name: &str| name.starts_with("soak-") == (set == Set::Soak) && matches(name);
    tally(|report| {
        let mut queue = Vec::new();
        for test in TOPICS.iter().copied().flatten() {
            queue.extend(jobs(test, wanted, report)?);
        }
        ensure!(!queue.is_empty(), "no test matches '{filter}'");
        let queue = Mutex::new(queue.into_iter());
        let next = || queue.lock().expect("nothing panics under this lock").next();
        let work = || {
            while let Some((name, job)) = next() {
                let start = Instant::now();
                if let Err(error) = guarded(job) {
                    report.add(&name, Err(error));
                }
                eprintln!("        {name} took {} s", start.elapsed().as_secs());
            }
        };
        let cores = std::thread::available_parallelism()?.get();
        std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
        Ok(())
    })
}
