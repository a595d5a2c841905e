// SPDX-License-Identifier: GPL-2.0

//! How the model says no, and what it holds against the guest at exit.

/// Command statuses, as in `MLX5_CMD_STAT_*`.
pub mod status {
    pub const BAD_OP: u8 = 0x02;
    pub const BAD_PARAM: u8 = 0x03;
    pub const BAD_RESOURCE: u8 = 0x05;
    pub const LIMIT: u8 = 0x08;
    pub const BAD_QP_STATE: u8 = 0x10;
    pub const BAD_INPUT_LENGTH: u8 = 0x50;
    pub const BAD_OUTPUT_LENGTH: u8 = 0x51;
}

/// A request that was not carried out.
#[derive(Debug)]
pub struct Refusal {
    /// The command's status, or the completion's syndrome.
    pub code: u8,
    /// The rule that the driver broke. A failure that a correct driver may meet has none.
    pub complaint: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn blameless(code: u8) -> Self {
        Self {
            code,
            complaint: None,
        }
    }

    pub fn violation(code: u8, why: impl Into<String>) -> Self {
        Self {
            code,
            complaint: Some(why.into()),
        }
    }

    /// The same complaint under another code.
    pub fn coded(self, code: u8) -> Self {
        Self { code, ..self }
    }
}

/// Returns a [`Refusal::violation`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $code:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::refusal::Refusal::violation($code, format!($($why)+)));
        }
    };
}
pub(crate) use require;

/// The lines to print at exit. A guest in a loop cannot make them grow without bound.
#[derive(Default)]
pub struct Complaints {
    lines: Vec<String>,
    omitted: u64,
}

impl Complaints {
    pub fn add(&mut self, line: String) {
        if self.lines.len() < 100 {
            self.lines.push(line);
        } else {
            self.omitted += 1;
        }
    }

    /// Records the complaint, if there is one, about `what`, and returns the refusal's code.
    pub fn refuse(&mut self, what: &str, refusal: Refusal) -> u8 {
        if let Some(why) = refusal.complaint {
            self.add(format!("refused {what}: {why}"));
        }
        refusal.code
    }

    pub fn take(&mut self) -> Vec<String> {
        let Self { mut lines, omitted } = std::mem::take(self);
        lines.extend((omitted > 0).then(|| format!("and {omitted} more complaints")));
        lines
    }
}
