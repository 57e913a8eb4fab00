//! From the controller to an agent.

use std::time::Duration;

use mcpramp_model::assignment::{Tenure, Update};
use mcpramp_model::limits;
use mcpramp_model::load::{Pass, Share};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::quota::Quota;
use mcpramp_model::walk::Walk;

use crate::wire::{self, order::Kind};
use crate::{Malformed, from_json, to_json};

#[derive(Debug)]
pub enum Order {
    Greet {
        version: String,
        run_id: String,
        /// To take up a run whose stream broke.
        ticket: Option<u64>,
    },
    Ping,
    Walk(Box<Walk>),
    /// The walk under way is to begin no further step, unless it is an `always` step.
    CallOff,
    TableChunk {
        lines: Vec<u8>,
        is_last: bool,
    },
    /// The plan comes without its tables.
    Prepare {
        plan: Box<Plan>,
        quotas: Vec<Quota>,
    },
    Renew(Renewal),
    Assign(Update),
}

/// All that an agent needs to know during the load, so a later one makes good any that was lost. The first starts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    pub serial: u64,
    pub pass: Pass,
    /// On the agent's clock.
    pub origin: Duration,
    /// Nothing is started from here on, however late this arrives.
    pub lease_end: Offset,
    /// How many dispatches have arrived.
    pub acknowledged: u64,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Nothing that is due from here on is started.
    pub at: Offset,
    /// How much longer calls in flight may take.
    pub grace: Duration,
    /// How much longer than that `always` steps may take.
    pub tidying: Duration,
}

impl Stop {
    /// For an agent that has lost its controller, or is shutting down.
    pub const ORPHANED: Self = Self { at: Offset::EVER, grace: Duration::ZERO, tidying: Duration::from_secs(10) };
}

impl From<Order> for wire::Order {
    fn from(order: Order) -> Self {
        let kind = match order {
            Order::Greet { version, run_id, ticket } => Kind::Greeting(wire::Greeting { version, run_id, ticket }),
            Order::CallOff => Kind::CallOff(wire::Empty {}),
            Order::Ping => Kind::Ping(wire::Empty {}),
            Order::Walk(walk) => Kind::WalkJson(to_json(&walk)),
            Order::TableChunk { lines, is_last } => Kind::TableChunk(wire::TableChunk { lines, is_last }),
            Order::Prepare { plan, quotas } => Kind::Prepare(wire::Prepare {
                plan_json: to_json(&plan),
                quotas: quotas.iter().map(quota_to_wire).collect(),
            }),
            Order::Renew(Renewal { serial, pass, origin, lease_end, acknowledged, stop }) => {
                Kind::Renewal(wire::Renewal {
                    serial,
                    is_counted_warmup: pass == Pass::Warmup,
                    origin_ns: origin.as_nanos() as u64,
                    lease_end_ns: lease_end.0,
                    acknowledged,
                    stop: stop.map(|Stop { at, grace, tidying }| wire::Stop {
                        offset_ns: at.0,
                        grace_ms: grace.as_millis() as u64,
                        tidying_ms: tidying.as_millis() as u64,
                    }),
                })
            }
            Order::Assign(Update { version, hash, base, set, removed }) => {
                let set = set.into_iter().map(|(place, Tenure { worker, from })| wire::Tenure {
                    place,
                    worker,
                    from_ns: from.0,
                });
                Kind::Update(wire::Update { version, hash, base, set: set.collect(), removed })
            }
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<wire::Order> for Order {
    type Error = Malformed;

    fn try_from(order: wire::Order) -> Result<Self, Malformed> {
        Ok(match order.kind.ok_or_else(|| Malformed::new("an order of an unknown kind"))? {
            Kind::Greeting(wire::Greeting { version, run_id, ticket }) => Self::Greet { version, run_id, ticket },
            Kind::CallOff(_) => Self::CallOff,
            Kind::Ping(_) => Self::Ping,
            Kind::WalkJson(json) => Self::Walk(from_json(&json)?),
            Kind::TableChunk(wire::TableChunk { lines, is_last }) => Self::TableChunk { lines, is_last },
            Kind::Prepare(wire::Prepare { plan_json, quotas }) => Self::Prepare {
                plan: from_json(&plan_json)?,
                quotas: quotas.into_iter().map(quota_from_wire).collect::<Result<_, _>>()?,
            },
            Kind::Renewal(renewal) => Self::Renew(Renewal {
                serial: renewal.serial,
                pass: if renewal.is_counted_warmup { Pass::Warmup } else { Pass::Main },
                origin: Duration::from_nanos(renewal.origin_ns),
                lease_end: Offset(renewal.lease_end_ns),
                acknowledged: renewal.acknowledged,
                stop: renewal.stop.map(stop_from_wire),
            }),
            Kind::Update(wire::Update { version, hash, base, set, removed }) => {
                let set = set
                    .into_iter()
                    .map(|wire::Tenure { place, worker, from_ns }| (place, Tenure { worker, from: Offset(from_ns) }));
                Self::Assign(Update { version, hash, base, set: set.collect(), removed })
            }
        })
    }
}

fn stop_from_wire(wire::Stop { offset_ns, grace_ms, tidying_ms }: wire::Stop) -> Stop {
    let [grace, tidying] = [grace_ms, tidying_ms].map(|millis| Duration::from_millis(millis).min(limits::DURATION));
    Stop { at: Offset(offset_ns), grace, tidying }
}

fn quota_to_wire(quota: &Quota) -> wire::Quota {
    let Quota { ref share, max_in_flight, connections, sessions } = *quota;
    wire::Quota {
        places: share.places().to_vec(),
        place_count: share.place_count(),
        max_in_flight,
        connections,
        sessions,
    }
}

fn quota_from_wire(quota: wire::Quota) -> Result<Quota, Malformed> {
    let wire::Quota { places, place_count, max_in_flight, connections, sessions } = quota;
    let share = Share::new(places, place_count).ok_or_else(|| Malformed::new("a share with impossible places"))?;
    Ok(Quota { share, max_in_flight, connections, sessions })
}
