//! The gRPC service, which runs one test at a time.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use mcpramp_model::assignment::Capacity;
use mcpramp_model::mistake::Mistake;
use mcpramp_proto::wire::agent_server::{self, AgentServer};
use mcpramp_proto::{LARGEST_MESSAGE, Notice, Order, SILENCE_LIMIT, VERSION, Welcome, wire};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::conversation::{Conversation, End, breach};
use crate::platform;

const HANDOVER_LIMIT: Duration = Duration::from_millis(500);
const PIPE_CAPACITY: usize = 256 << 10;
/// How long a controller gets to read the last of its stream when the agent exits.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

/// Clones are handles on the same agent.
#[derive(Clone)]
pub struct Agent {
    threads: u32,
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
}

impl Agent {
    /// Without a number of threads, there is one for each CPU that this process may use.
    pub fn new(threads: Option<u32>) -> Self {
        Self {
            threads: threads.unwrap_or_else(|| platform::host().cpus),
            may_spawn: false,
            exits_after_a_run: false,
            occupant: Arc::default(),
            shutdown: CancellationToken::new(),
        }
    }

    pub fn exit_after_a_run(self, exits_after_a_run: bool) -> Self {
        Self { exits_after_a_run, ..self }
    }

    /// Serves until [`Agent::shut_down`]. Anyone who can reach the listener can direct load, so it must be on loopback.
    pub async fn listen(self, listener: TcpListener) -> io::Result<()> {
        if !listener.local_addr()?.ip().is_loopback() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "an agent listens on loopback only"));
        }
        let serving = Server::builder().http2_keepalive_interval(Some(SILENCE_LIMIT)).serve_with_incoming_shutdown(
            self.service(),
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            self.shutdown.cancelled(),
        );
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

    /// Serves a controller in this process over the pipe that this returns. Only such an agent starts stdio servers.
    pub fn embed(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(PIPE_CAPACITY);
        let (service, shutdown) = (Self { may_spawn: true, ..self.clone() }.service(), self.shutdown.clone());
        let incoming = futures_util::stream::iter([Ok::<_, io::Error>(ours)]).chain(futures_util::stream::pending());
        tokio::spawn(Server::builder().serve_with_incoming_shutdown(service, incoming, shutdown.cancelled_owned()));
        theirs
    }

    /// Ends any run at once, and returns when its workers and child processes are gone.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        _ = self.occupant.subscribe().wait_for(Option::is_none).await;
    }

    fn service(&self) -> AgentServer<Self> {
        AgentServer::new(self.clone()).max_decoding_message_size(LARGEST_MESSAGE)
    }

    async fn converse(self, mut conversation: Conversation, controller: String) {
        let end = match self.admit(&mut conversation, &controller).await {
            Ok(run_id) => {
                self.host(&mut conversation).instrument(tracing::info_span!("run", id = run_id, controller)).await
            }
            Err(end) => end,
        };
        if let End::Refused(reason) = end {
            conversation.tell(Notice::Refusal(reason));
        }
    }

    async fn admit(&self, conversation: &mut Conversation, controller: &str) -> Result<String, End> {
        let greeting =
            tokio::time::timeout(SILENCE_LIMIT, conversation.next_order()).await.map_err(|_| End::Abandoned)?;
        let Order::Greet { version, run_id } = greeting? else {
            return Err(breach("it did not begin with a greeting"));
        };
        // The controller before may have hung up just now.
        _ = tokio::time::timeout(HANDOVER_LIMIT, self.occupant.subscribe().wait_for(Option::is_none)).await;
        let mut occupant = None;
        if version == VERSION {
            self.occupant.send_modify(|current| match current {
                None => *current = Some(Occupant { run_id: run_id.clone(), controller: controller.into() }),
                Some(current) => occupant = Some(current.clone()),
            });
        }
        let refusal = match occupant {
            None if version == VERSION => return Ok(run_id),
            None => Mistake::new(
                format!("it is version {VERSION}, and the controller {version}"),
                "Use one version throughout.",
            ),
            Some(occupant) if occupant.run_id == run_id => Mistake::new("it is named twice", "Give each --agent once."),
            Some(Occupant { run_id, controller }) => Mistake::new(
                format!("it is busy with run {run_id} of the controller at {controller}"),
                "Wait for that run to end, or use another agent.",
            ),
        };
        tracing::info!(controller, reason = refusal.cause, "refused a controller");
        Err(End::Refused(refusal))
    }

    async fn host(&self, conversation: &mut Conversation) -> End {
        let capacity = Capacity { threads: self.threads, sockets: platform::claim_sockets() };
        conversation.tell(Notice::Welcome(Welcome { host: platform::host(), capacity }));
        let end = conversation.serve(&self.shutdown).await;
        match &end {
            End::Abandoned => tracing::info!("the controller hung up"),
            End::Refused(reason) => tracing::info!(reason = reason.cause, "gave up the run"),
        }
        self.occupant.send_replace(None);
        if self.exits_after_a_run {
            self.shutdown.cancel();
        }
        end
    }
}

#[tonic::async_trait]
impl agent_server::Agent for Agent {
    type RunStream = Pin<Box<dyn Stream<Item = Result<wire::Notice, Status>> + Send>>;

    async fn run(&self, request: Request<Streaming<wire::Order>>) -> Result<Response<Self::RunStream>, Status> {
        let controller = request.remote_addr().map_or_else(|| "this process".into(), |address| address.to_string());
        let (sender, notices) = mpsc::unbounded_channel();
        let conversation = Conversation::new(request.into_inner(), sender, self.may_spawn);
        tokio::spawn(self.clone().converse(conversation, controller).instrument(tracing::info_span!("agent")));
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(notices).map(|notice| Ok(notice.into())))))
    }
}
