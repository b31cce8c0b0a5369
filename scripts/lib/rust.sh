# shellcheck shell=bash
# Prepares cargo: the toolchain, and one RocksDB build that every profile links.

build_rocksdb() {
  say "Building RocksDB, once for this machine. On two cores this takes 15 to 35 minutes."
  (cd "$ROOT" && cargo build --locked --release -p librocksdb-sys --target-dir "$1/target")
  cp "$1"/target/release/build/librocksdb-sys-*/out/librocksdb.a "$1"
  rm -rf "$1/target"
}

prepare_rust() {
  have cargo || die "missing: Rust 1.95 or later. Install it from https://rustup.rs"
  need c++ g++
  need make make
  compgen -G '/usr/lib/llvm-*/lib/libclang.so*' >/dev/null || [ -n "${LIBCLANG_PATH:-}" ] ||
    install_packages libclang-dev

  # A caller may point at a prebuilt library of the same version instead.
  [ -n "${ROCKSDB_LIB_DIR:-}" ] && return
  local key
  key=$({
    grep -A1 '^name = "librocksdb-sys"' "$ROOT/Cargo.lock"
    grep '^rocksdb = ' "$ROOT/Cargo.toml"
    grep 'target-cpu' "$ROOT/.cargo/config.toml"
    c++ --version
  } | cache_key)
  cached "$CACHE/rocksdb-$key" build_rocksdb
  export ROCKSDB_LIB_DIR=$CACHE/rocksdb-$key ROCKSDB_STATIC=1
}
