//! `mcpramp ui`

use std::path::PathBuf;

use futures_util::StreamExt;
use mcpramp::engine::history::History;
use mcpramp::engine::{Error, new_run_id};
use mcpramp::model::mistake::Mistake;

use super::listen::listen;
use super::output::print;
use super::{Exit, note, signals};
use crate::ui::{App, Folder};

/// Start, watch and review tests in the browser
#[derive(clap::Args)]
#[command(
    after_help = "It offers the scenarios in the working folder.\n\nExample:\n  mcpramp ui --listen 127.0.0.1:7171"
)]
pub(super) struct Ui {
    /// Where to listen, on loopback only; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// The MCP host's configuration whose servers are offered [default: .mcp.json]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The controller's folder from `mcpramp certs`, for the agents that are named on the page
    #[arg(long, value_name = "DIR")]
    fleet_tls: Option<PathBuf>,
}

impl Ui {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let exposed = Mistake::new(
            "the page can start load and programs, so it listens on loopback only",
            "From another machine, reach it through `ssh -L`.",
        );
        let (listener, address) = listen(&self.listen, Some(exposed)).await?;
        let (token, mut signals) = (new_run_id()? + &new_run_id()?, signals::cancels()?);
        let app =
            App::new(&token, Folder { config: self.config, fleet_tls: self.fleet_tls }, History::of_user()?.claim()?);
        print(&format!("listening on http://{address}/?token={token}\n"))?;
        note("Open that in a browser, and keep it to yourself: whoever has it can start load. Ctrl-C ends this.");
        tokio::spawn(axum::serve(listener, app.clone().router()).into_future());
        signals.next().await;
        while app.runner.cancel() {
            note("Stopping the test. Press Ctrl-C again to give up the calls in flight.");
            tokio::select! {
                () = app.runner.until_idle() => return Ok(Exit::Cancelled),
                _ = signals.next() => {}
            }
        }
        Ok(Exit::Passed)
    }
}
