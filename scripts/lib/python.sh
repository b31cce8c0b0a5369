# shellcheck shell=bash
# Prepares a virtual environment with the pinned test clients and linters.

build_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  say "Installing Python packages"
  python3 -m venv "$1"
  "$1/bin/pip" install -q -r "$ROOT/compat-tests/requirements.txt"
}

# Puts the environment first on PATH.
prepare_python() {
  need python3 python3
  local venv
  venv=$CACHE/venv-$({
    python3 --version
    cat "$ROOT/compat-tests/requirements.txt"
  } | cache_key)
  cached "$venv" build_venv
  export PATH=$venv/bin:$PATH
}
