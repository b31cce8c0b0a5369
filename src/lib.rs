//! klamm, a broker that speaks the Kafka protocol.
//!
//! [`TestCluster`] runs brokers inside a test, and [`run`] is the `klamm` command.
//! `docs/architecture.md` maps the code. A folder uses only those above it in this table.
//!
//! | Folder | Holds |
//! |---|---|
//! | `base` | Ids and offsets, the seams to the outside world, the clock, the metrics registry |
//! | `protocol` | Frames, record batches, and klamm's extensions of the protocol |
//! | `schema` | Avro, Protobuf and JSON Schema: parsing, compatibility, and the records that use them |
//! | `config` | The settings table and its sources |
//! | `security` | TLS, SASL and credentials |
//! | `storage` | Data directories and partition logs; their repair and backup |
//! | `cluster` | The metadata, the controller, the Raft quorum, ACLs and quotas, calls to other nodes |
//! | `partition` | Leading and following partitions, serving fetches, scheduling cleanup |
//! | `coordinator` | The group, transaction and share coordinators |
//! | `share` | Handing a partition's records to the members of a share group |
//! | `registry` | The schema registry, and the check of produced records against it |
//! | `admin` | The admin client, which the console, the command line and mirrors share |
//! | `mirror` | Copying another cluster's topics with their offsets, and promoting the copies |
//! | `bucket` | The backup in the object store: snapshots, sweeping, and restoring |
//! | `api` | The API table, and one handler for each API |
//! | `server` | The Kafka listeners, and the HTTP listener with health checks, metrics and the console |
//! | `node` | Wires a node together, starts and stops it; embedding |
//! | `cli` | The commands |
//! | `testing` | The simulation and the fuzz targets, in test builds only |

#![warn(missing_docs)]

mod admin;
mod api;
mod base;
mod bucket;
mod cli;
mod cluster;
mod config;
mod coordinator;
mod mirror;
mod node;
mod partition;
mod protocol;
mod registry;
mod schema;
mod security;
mod server;
mod share;
mod storage;
#[cfg(test)]
mod testing;

pub use cli::run;
pub use node::embed::TestCluster;
