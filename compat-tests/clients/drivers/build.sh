# shellcheck shell=bash
# Builds each client's driver into the cache, under a hash of its sources.

DRIVERS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/lib/common.sh
source "$DRIVERS/../../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/go.sh
source "$ROOT/scripts/lib/go.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
# shellcheck source=scripts/lib/node.sh
source "$ROOT/scripts/lib/node.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"

build_java_driver() {
  say "Building the Java driver"
  "${JAVA}c" -proc:none -Xlint:all,-path -Werror -cp "$KAFKA_JARS" -d "$1" "$DRIVERS"/java/*.java
}

build_franz_go_driver() {
  say "Building the franz-go driver"
  (cd "$DRIVERS/franz-go" && go build -buildvcs=false -o "$1/driver" .)
}

install_kafkajs() {
  say "Installing KafkaJS"
  cp "$DRIVERS"/kafkajs/package{,-lock}.json "$1"
  (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

python_driver() {
  prepare_python
  DRIVER=(env "PYTHONPATH=$ROOT/compat-tests" python3 -m "clients.drivers.$1")
}

# prepare_driver CLIENT: sets the array DRIVER to the command that runs it.
# shellcheck disable=SC2034 # The caller reads DRIVER.
prepare_driver() {
  local built
  case $1 in
    kcat)
      need kcat kcat
      python_driver kcat
      ;;
    confluent-kafka) python_driver confluent ;;
    kafka-python) python_driver kafka_python ;;
    java)
      prepare_java
      built=$CACHE/java-driver-$(cat "$DRIVERS"/java/*.java - <<<"$KAFKA_JARS" | cache_key)
      cached "$built" build_java_driver
      DRIVER=("$JAVA" -XX:+UseSerialGC -XX:TieredStopAtLevel=1
        -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$built:$KAFKA_JARS" Driver)
      ;;
    franz-go)
      prepare_go
      built=$CACHE/franz-go-driver-$(cat "$DRIVERS"/franz-go/{*.go,go.mod,go.sum} | cache_key)
      cached "$built" build_franz_go_driver
      DRIVER=("$built/driver")
      ;;
    kafkajs)
      prepare_node
      built=$CACHE/kafkajs-$(cache_key <"$DRIVERS/kafkajs/package-lock.json")
      cached "$built" install_kafkajs
      DRIVER=(env "NODE_PATH=$built/node_modules" node "$DRIVERS/kafkajs/driver.js")
      ;;
    *) die "unknown client: $1" ;;
  esac
}
