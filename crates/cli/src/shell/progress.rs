//! A line on the terminal that shows how far a long statement has come.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use basalt_engine::{Progress, Session};

use crate::console::{self, counted};

const DELAY: Duration = Duration::from_millis(500);
const FRAME: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 30;
const SPINNER: [char; 8] = ['⠇', '⠋', '⠙', '⠸', '⢰', '⣠', '⣄', '⡆'];
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Default)]
struct Line {
    /// `None` between statements.
    started: Option<Instant>,
    is_drawn: bool,
}

impl Line {
    fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}

/// Does nothing unless standard error is a terminal.
pub struct ProgressBar {
    line: Arc<Mutex<Line>>,
    painter: Option<Thread>,
}

fn lock(line: &Mutex<Line>) -> MutexGuard<'_, Line> {
    line.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ProgressBar {
    pub fn new(session: &mut Session) -> ProgressBar {
        let line = Arc::<Mutex<Line>>::default();
        let spawn = || {
            let (line, progress) = (line.clone(), session.progress());
            thread::Builder::new().spawn(move || paint(&line, &progress)).ok()
        };
        let painter = console::is_capable(io::stderr()).then(spawn).flatten();
        ProgressBar { painter: painter.map(|handle| handle.thread().clone()), line }
    }

    pub fn start(&self) {
        lock(&self.line).started = Some(Instant::now());
        self.painter.iter().for_each(Thread::unpark);
    }

    pub fn stop(&self) {
        let mut line = lock(&self.line);
        line.started = None;
        line.clear();
    }

    /// Keeps the bar out of the way of what `print` prints.
    pub fn suspend(&self, print: impl FnOnce()) {
        let mut line = lock(&self.line);
        line.clear();
        print();
    }
}

fn paint(line: &Mutex<Line>, progress: &Progress) {
    loop {
        thread::sleep(FRAME);
        let mut line = lock(line);
        match line.started.map(|started| started.elapsed()) {
            Some(time) if time >= DELAY => {
                // A line that wraps could not be cleared. The terminal also needs room to echo Ctrl-C.
                let room = console::columns(io::stderr()).saturating_sub(3);
                let text: String = describe(progress, time).chars().take(room).collect();
                let _ = io::stderr().write_all(format!("{CLEAR_LINE}{text}").as_bytes());
                line.is_drawn = true;
            }
            Some(_) => {}
            None => {
                drop(line);
                thread::park();
            }
        }
    }
}

fn describe(progress: &Progress, time: Duration) -> String {
    // Once all rows are read, as before a sort, there is no telling what is left.
    let mark = match progress.fraction().filter(|&done| done > 0.0 && done < 1.0) {
        Some(done) => {
            let filled = (done * BAR_WIDTH as f64) as usize;
            format!("{:3}% {}{}", (done * 100.0) as u32, "█".repeat(filled), "░".repeat(BAR_WIDTH - filled))
        }
        None => SPINNER[(time.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()].into(),
    };
    let rows = match progress.rows_read() {
        0 => String::new(),
        rows => format!(", {} read", counted(rows, "row")),
    };
    format!("{mark} {:.1} s{rows}", time.as_secs_f64())
}
