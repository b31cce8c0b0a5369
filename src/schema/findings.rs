//! Collects the reasons why a reader's schema cannot read a writer's records.

use std::fmt::Display;

const MAX_MESSAGES: usize = 10;
/// Each comparison of two types is a step. Unions multiply them, so they need a limit.
const MAX_STEPS: usize = 2_000_000;
/// Types refer to each other by name, so a comparison can go deeper than either text nests.
const MAX_DEPTH: usize = 4000;
/// Enough for that depth. Only the part that is used takes memory.
const STACK_BYTES: usize = 64 << 20;
const TOO_COMPLEX: &str = "the schemas are too complex to compare";

#[derive(Default)]
pub(super) struct Findings {
    messages: Vec<String>,
    /// How many problems there are, including those without a message.
    count: usize,
    /// The names that lead to the types which are being compared.
    path: Vec<String>,
    depth: usize,
    steps: usize,
    /// Once a limit is reached, the result can only be "incompatible".
    has_given_up: bool,
}

/// The state to which [`Findings::forget_since`] returns.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize);

impl Findings {
    /// Runs `compare` on a thread with a large stack, and returns the problems that it has reported.
    pub(super) fn collect(compare: impl FnOnce(&mut Self) + Send) -> Vec<String> {
        let mut findings = Self::default();
        let has_run = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, || compare(&mut findings)).is_ok()
        });
        if findings.has_given_up || !has_run {
            vec![TOO_COMPLEX.to_owned()]
        } else {
            findings.messages
        }
    }

    pub(super) fn report(&mut self, problem: impl Display) {
        self.count += 1;
        if self.messages.len() < MAX_MESSAGES {
            let place = if self.path.is_empty() { "the top level" } else { &self.path.join(".") };
            let problem = problem.to_string();
            self.messages.push(format!("at {place:.300}, {problem:.500}"));
        }
    }

    /// Counts `steps` of work. False if the limit is reached, and the work must be left out.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.has_given_up |= self.steps > MAX_STEPS;
        !self.has_given_up
    }

    /// Begins the comparison of two inner types, which [`Self::leave`] ends. False if a limit
    /// forbids that.
    pub(super) fn enter(&mut self) -> bool {
        self.has_given_up |= self.depth >= MAX_DEPTH;
        let may_enter = self.spend(1);
        self.depth += usize::from(may_enter);
        may_enter
    }

    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Later problems are about the part that has this name, until [`Self::pop_name`].
    pub(super) fn push_name(&mut self, name: &str) {
        self.path.push(format!("{name:.100}"));
    }

    pub(super) fn pop_name(&mut self) {
        self.path.pop();
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.count)
    }

    pub(super) fn has_any_since(&self, Mark(count): Mark) -> bool {
        self.count > count || self.has_given_up
    }

    /// Drops the problems of an alternative that need not work.
    pub(super) fn forget_since(&mut self, Mark(count): Mark) {
        self.count = count;
        self.messages.truncate(count);
    }
}
