# shellcheck shell=bash
# Shared by every script: paths, and installing what a fresh machine lacks.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Slow builds and downloads live outside the checkout, so that clones share them.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/klamm
mkdir -p "$CACHE"
BINARY=${CARGO_TARGET_DIR:-$ROOT/target}/release/klamm
export ROOT CACHE BINARY

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# apt fails if another apt is running, and suites that run side by side may each need a package.
with_apt_lock() { flock --close "$CACHE/apt.lock" "$@"; }

# Installs Debian packages where that needs no password, and otherwise names them.
install_packages() {
  local sudo=()
  if [ "$(id -u)" != 0 ]; then sudo=(sudo -n); fi
  if ! have apt-get || ! "${sudo[@]}" true 2>/dev/null; then
    die "missing: $*. On Debian or Ubuntu: sudo apt-get install $*"
  fi
  say "Installing $*"
  with_apt_lock "${sudo[@]}" apt-get update -qq >&2
  with_apt_lock "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
}

# unpack_packages PACKAGE... DIR: for Debian packages that would start a service if installed.
unpack_packages() {
  local packages=("${@:1:$#-1}") file
  have apt-get || die "missing: ${packages[*]}. Put its programs on the PATH."
  say "Fetching ${packages[*]}"
  cd "${!#}" || return
  # Installing a package brings the lists up to date.
  with_apt_lock apt-get download -qq "${packages[@]}" ||
    { install_packages dpkg && with_apt_lock apt-get download -qq "${packages[@]}"; }
  for file in *.deb; do dpkg --extract "$file" .; done
  rm ./*.deb
}

# need COMMAND PACKAGE
need() { have "$1" || install_packages "$2"; }

# Builds the release binary, unless TEST_BINARY names one to use, and exports that name.
prepare_binary() {
  [ -n "${TEST_BINARY:-}" ] || "$ROOT/scripts/cargo" build --release --locked
  export TEST_BINARY=${TEST_BINARY:-$BINARY}
}

# Prints a short hash of its standard input, to name a cache entry.
cache_key() { sha256sum | cut -c1-12; }

# cached DIR COMMAND...: runs `COMMAND... DIR` once, however many scripts ask at the same time.
cached() {
  local dir=$1
  shift
  [ -e "$dir/.complete" ] && return
  (
    flock 9
    [ -e "$dir/.complete" ] && exit
    rm -rf "$dir"
    mkdir -p "$dir"
    "$@" "$dir" >&2
    touch "$dir/.complete"
  ) 9>"$dir.lock"
}
