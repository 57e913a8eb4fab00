//! The gRPC service, which runs one test at a time.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use mcpramp_model::measure::Host;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quota::Capacity;
use mcpramp_proto::wire::agent_server::{self, AgentServer};
use mcpramp_proto::{LARGEST_MESSAGE, LEASE, Notice, Order, Welcome, version, wire};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_rustls::rustls::ServerConfig;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::conversation::{Conversation, End, Line, breach};
use crate::door::{self, Connection, Peer};

const GREETING_LIMIT: Duration = Duration::from_secs(10);
const HANDOVER_LIMIT: Duration = Duration::from_millis(500);
const PIPE_CAPACITY: usize = 256 << 10;
/// How long a controller gets to read the last of its stream when the agent exits.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

/// Clones are handles on the same agent.
#[derive(Clone)]
pub struct Agent {
    threads: Option<u32>,
    may_spawn: bool,
    exits_after_a_run: bool,
    /// Whose test is running.
    occupant: Arc<watch::Sender<Option<Occupant>>>,
    shutdown: CancellationToken,
}

#[derive(Clone)]
struct Occupant {
    run_id: String,
    controller: String,
    ticket: u64,
    new_lines: mpsc::UnboundedSender<Line>,
}

/// Its CPUs are those that its affinity and its CPU quota allow.
fn this_host() -> Host {
    let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    Host { version: version(), os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH), cpus }
}

impl Agent {
    /// Without a number of threads, there is one for each CPU that this process may use when a run begins.
    pub fn new(threads: Option<u32>) -> Self {
        let (occupant, shutdown) = Default::default();
        Self { threads, may_spawn: false, exits_after_a_run: false, occupant, shutdown }
    }

    pub fn exit_after_a_run(self, exits_after_a_run: bool) -> Self {
        Self { exits_after_a_run, ..self }
    }

    /// Lets a controller start stdio servers, which is to run any program.
    pub fn allow_spawn(self, may_spawn: bool) -> Self {
        Self { may_spawn, ..self }
    }

    /// Serves until [`Agent::shut_down`]. Without TLS anyone can direct load, so that is for loopback only.
    pub async fn listen(self, listener: TcpListener, tls: Option<Arc<ServerConfig>>) -> io::Result<()> {
        if tls.is_none() && (self.may_spawn || !listener.local_addr()?.ip().is_loopback()) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "this agent needs mutual TLS"));
        }
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<AgentServer<Self>>().await;
        // A controller that dies before the load holds no lease that could lapse, so it is found out by pings.
        let mut server =
            Server::builder().http2_keepalive_interval(Some(LEASE)).http2_keepalive_timeout(Some(2 * LEASE));
        let routes = server.add_service(health).add_service(self.service());
        let serving = routes.serve_with_incoming_shutdown(door::connections(listener, tls), self.shutdown.cancelled());
        let overdue = async {
            self.shutdown.cancelled().await;
            self.shut_down().await;
            tokio::time::sleep(FAREWELL_LIMIT).await;
        };
        tokio::select! {
            served = serving => served.map_err(io::Error::other)?,
            () = overdue => {}
        }
        self.shut_down().await;
        Ok(())
    }

    /// Serves a controller in this process over the pipe that this returns.
    pub fn embed(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(PIPE_CAPACITY);
        let (service, shutdown) = (Self { may_spawn: true, ..self.clone() }.service(), self.shutdown.clone());
        let ours = Connection::new(ours, "this process", true);
        let incoming = futures_util::stream::iter([Ok::<_, io::Error>(ours)]).chain(futures_util::stream::pending());
        tokio::spawn(Server::builder().serve_with_incoming_shutdown(service, incoming, shutdown.cancelled_owned()));
        theirs
    }

    /// Returns once a controller has been let in.
    pub async fn first_controller(&self) {
        _ = self.occupant.subscribe().wait_for(Option::is_some).await;
    }

    /// Ends any run at once, and returns when its workers and child processes are gone.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        _ = self.occupant.subscribe().wait_for(Option::is_none).await;
    }

    fn service(&self) -> AgentServer<Self> {
        AgentServer::new(self.clone()).max_decoding_message_size(LARGEST_MESSAGE)
    }

    async fn answer(self, mut line: Line, controller: String) {
        let greeting = tokio::time::timeout(GREETING_LIMIT, line.next_order()).await.unwrap_or(Err(End::Abandoned));
        let refusal = match greeting {
            Ok(Order::Greet { version: theirs, .. }) if theirs != version() => {
                Mistake::between_versions(format!("it is version {}, and the controller {theirs}", version()))
            }
            Ok(Order::Greet { ticket: Some(ticket), .. }) => match self.occupant.borrow().as_ref() {
                Some(occupant) if occupant.ticket == ticket => {
                    _ = occupant.new_lines.send(line);
                    return;
                }
                _ => Mistake::new("it no longer has this run: it was restarted, or its lease lapsed", "Check its log."),
            },
            Ok(Order::Greet { run_id, .. }) => {
                let ((new_lines, receiver), span) =
                    (mpsc::unbounded_channel(), tracing::info_span!("run", id = run_id, controller));
                let ticket = getrandom::u64().unwrap_or_default();
                match self.occupy(Occupant { run_id, controller: controller.clone(), ticket, new_lines }).await {
                    Ok(()) => return self.host(line, receiver, ticket).instrument(span).await,
                    Err(refusal) => refusal,
                }
            }
            other => match other.err().unwrap_or_else(|| breach("it did not begin with a greeting")) {
                End::Refused(refusal) => refusal,
                End::Abandoned => return,
            },
        };
        tracing::info!(controller, reason = refusal.cause, "refused a controller");
        line.tell(Notice::Refusal(refusal));
    }

    async fn occupy(&self, newcomer: Occupant) -> Result<(), Mistake> {
        // The controller before may have hung up just now.
        _ = tokio::time::timeout(HANDOVER_LIMIT, self.occupant.subscribe().wait_for(Option::is_none)).await;
        let mut outcome = Ok(());
        self.occupant.send_modify(|current| match current {
            _ if self.shutdown.is_cancelled() => outcome = Err(Mistake::new("it is shutting down", "Start it again.")),
            None => *current = Some(newcomer),
            Some(current) if current.run_id == newcomer.run_id => {
                outcome = Err(Mistake::new("it is named twice", "Give each agent once, by one address."));
            }
            Some(Occupant { run_id, controller, .. }) => {
                let cause = format!("it is busy with run {run_id} of the controller at {controller}");
                outcome = Err(Mistake::new(cause, "Wait for that run to end, or use another agent."));
            }
        });
        outcome
    }

    async fn host(&self, line: Line, new_lines: mpsc::UnboundedReceiver<Line>, ticket: u64) {
        let host = this_host();
        let capacity =
            Capacity { threads: self.threads.unwrap_or(host.cpus), sockets: mcpramp_platform::claim_sockets() };
        let mut conversation = Conversation::new(line, new_lines, Welcome { host, capacity, ticket }, self.may_spawn);
        match conversation.serve(&self.shutdown).await {
            End::Abandoned => tracing::info!("the controller hung up"),
            End::Refused(reason) => {
                tracing::info!(reason = reason.cause, "gave up the run");
                conversation.tell(Notice::Refusal(reason));
            }
        }
        if self.exits_after_a_run {
            self.shutdown.cancel();
        }
        self.occupant.send_replace(None);
    }
}

#[tonic::async_trait]
impl agent_server::Agent for Agent {
    type RunStream = Pin<Box<dyn Stream<Item = Result<wire::Notice, Status>> + Send>>;

    async fn run(&self, request: Request<Streaming<wire::Order>>) -> Result<Response<Self::RunStream>, Status> {
        let controller = match request.extensions().get() {
            Some(Peer { name, is_trusted: true }) => name.clone(),
            _ => {
                tracing::warn!("refused a controller that has no certificate");
                return Err(Status::unauthenticated("the controller has no certificate"));
            }
        };
        let (notices, outbound) = mpsc::unbounded_channel();
        let line = Line { orders: request.into_inner(), notices };
        tokio::spawn(self.clone().answer(line, controller).instrument(tracing::info_span!("agent")));
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(outbound).map(Ok))))
    }
}
