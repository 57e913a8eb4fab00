//! Logs on stderr: quiet unless asked.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs", next_display_order = 900)]
pub(super) struct LogFlags {
    /// Log what happens, on stderr; twice for more. RUST_LOG takes precedence
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Write each log line as a JSON object
    #[arg(long, global = true)]
    log_json: bool,
}

impl LogFlags {
    pub(super) fn start(&self) {
        let level = match self.verbose {
            0 if !self.log_json => "warn",
            0 | 1 => "info",
            _ => "debug",
        };
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("mcpramp={level}")));
        let has_colour =
            std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let logs =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
        if self.log_json { logs.json().init() } else { logs.with_ansi(has_colour).init() }
    }
}
