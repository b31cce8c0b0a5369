# From the top of the repository: docker build -f deploy/Dockerfile -t klamm .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /klamm
COPY .cargo .cargo
COPY Cargo.toml Cargo.lock ./
COPY scripts/cargo scripts/
COPY scripts/lib/common.sh scripts/lib/rust.sh scripts/lib/rocksdb-compiler scripts/lib/
# RocksDB and the other dependencies have a layer that no change to the source undoes.
RUN mkdir src && touch src/lib.rs && scripts/cargo build --release --locked
COPY src src
RUN touch src/lib.rs && scripts/cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/klamm
COPY --from=build /klamm/target/release/klamm /usr/local/bin/klamm
COPY deploy/container.properties /etc/klamm/server.properties
COPY LICENSE /usr/share/doc/klamm/LICENSE
USER 10001:10001
VOLUME /var/lib/klamm
# With these, a node refuses to keep its data where it would go with the container.
ENV STATE_DIRECTORY=/var/lib/klamm container=oci
EXPOSE 9092 9644
ENTRYPOINT ["klamm"]
CMD ["serve", "/etc/klamm/server.properties"]
