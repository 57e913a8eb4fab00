//! The local web page. It turns a form into the flags of `run`, and shows what the report crate renders.

mod folder;
mod form;
mod guard;
mod runner;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::stream::pending;
use mcpramp::engine::files::json_line;
use mcpramp::engine::history::History;
use mcpramp::engine::{Error, Visit, block_on};
use mcpramp::report::{Report, fragments};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub(crate) use folder::Folder;
use form::{Form, Mistakes};
use runner::Runner;

pub(crate) struct App {
    token: String,
    folder: Folder,
    history: History,
    pub(crate) runner: Arc<Runner>,
}

type Shared = State<Arc<App>>;

/// Reading files must not hold up the page. A mistake is an answer like any other, for the page to show.
async fn answer(work: impl FnOnce() -> Result<Value, Mistakes> + Send + 'static) -> Response {
    let done = tokio::task::spawn_blocking(work).await;
    let done = done.unwrap_or_else(|error| Err(Error::system("the request failed", error).into()));
    let body = done.unwrap_or_else(|mistakes| json!({"mistakes": mistakes}));
    ([(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

impl App {
    pub(crate) fn new(token: &str, folder: Folder, history: History) -> Arc<Self> {
        Arc::new(Self { token: token.into(), folder, history, runner: Arc::default() })
    }

    pub(crate) fn router(self: Arc<Self>) -> Router {
        let with_form = |act: fn(&Self, Form) -> Result<Value, Mistakes>| {
            post(move |State(app): Shared, body: String| answer(move || act(&app, Form::parse(&body)?)))
        };
        let with_id = |act: fn(&Self, &str) -> Result<Value, Error>| {
            move |State(app): Shared, Path(id): Path<String>| answer(move || Ok(act(&app, &id)?))
        };
        let style = [fragments::STYLE_SHEET, include_str!("../../templates/page.css")].concat();
        Router::new()
            .route("/", get(async |State(app): Shared| Html(views::page(&app.token, &app.folder))))
            .route("/page.css", get(([(CONTENT_TYPE, "text/css")], style)))
            .route("/page.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("../../templates/page.js"))))
            .route("/preview", with_form(Self::preview))
            .route("/tools", with_form(Self::tools))
            .route("/try", with_form(Self::try_once))
            .route("/start", with_form(Self::start))
            .route("/live", get(|State(app): Shared| answer(move || Ok(app.runner.news()))))
            .route("/cancel", post(|State(app): Shared| answer(move || Ok(json!({"cancelled": app.runner.cancel()})))))
            .route(
                "/runs",
                get(|State(app): Shared| answer(move || Ok(json!({"html": views::history(&app.history.list()?)})))),
            )
            .route("/runs/{id}", get(with_id(Self::show)).delete(with_id(Self::delete)))
            .route("/runs/{id}/{format}", get(export))
            .route("/compare/{ids}", get(with_id(Self::compare)))
            .layer(axum::middleware::from_fn_with_state(self.clone(), guard::admit))
            .with_state(self)
    }

    /// The parameters come even with mistakes, since one of those may be that a parameter has no value.
    fn preview(&self, form: Form) -> Result<Value, Mistakes> {
        let shown = form.command(&self.folder).and_then(|command| {
            let scenario = command.prepare()?.scenario;
            Ok(views::preview(&scenario, &command.line(&scenario.context.secrets.redactor())))
        });
        Ok(
            json!({"parameters": self.folder.parameters(form.scenario()), "html": shown.as_ref().ok(), "mistakes": shown.as_ref().err()}),
        )
    }

    fn tools(&self, form: Form) -> Result<Value, Mistakes> {
        let visit = Visit::open(&form.only_server().command(&self.folder)?.settings.target, |_| None)?;
        let found = block_on(visit.inspect(Default::default(), pending()))??;
        Ok(json!({"tools": Vec::from_iter(found.tools.iter().map(|tool| &tool.definition))}))
    }

    fn try_once(&self, form: Form) -> Result<Value, Mistakes> {
        let prepared = form.command(&self.folder)?.prepare()?;
        Ok(json!({"html": views::trial(&block_on(prepared.try_once(None, pending(), |_| {}))??)}))
    }

    fn start(&self, form: Form) -> Result<Value, Mistakes> {
        self.runner.start(form.command(&self.folder)?.prepare()?, self.history.clone())?;
        Ok(json!({}))
    }

    /// An id is looked up among the saved runs, and never taken for a path.
    fn run(&self, id: &str) -> Result<Report, Error> {
        self.history.read(&self.history.find(id)?)
    }

    fn show(&self, id: &str) -> Result<Value, Error> {
        Ok(json!({"html": self.run(id)?.to_html()}))
    }

    fn delete(&self, id: &str) -> Result<Value, Error> {
        self.history.delete(&self.history.find(id)?).map(|()| json!({}))
    }

    fn compare(&self, ids: &str) -> Result<Value, Error> {
        let unpaired = || Error::usage("a comparison needs two runs", "Tick two in the history.");
        let (baseline, current) = ids.split_once(',').ok_or_else(unpaired)?;
        Ok(json!({"html": fragments::side_by_side(&self.run(baseline)?, &self.run(current)?)}))
    }
}

async fn export(State(app): Shared, Path((id, format)): Path<(String, String)>) -> Response {
    let report = match app.run(&id) {
        Ok(report) => report,
        Err(error) => return (axum::http::StatusCode::NOT_FOUND, error.to_string()).into_response(),
    };
    let name = report.export_name();
    let (name, kind, body) = match format.as_str() {
        "html" => (name.replace(".json", ".html"), "text/html; charset=utf-8", report.to_html()),
        _ => (name, "application/json", json_line(&report)),
    };
    let disposition = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&name, NON_ALPHANUMERIC));
    ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &disposition)], body).into_response()
}
