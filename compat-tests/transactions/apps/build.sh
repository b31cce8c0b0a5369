# shellcheck shell=bash
# Builds each application into the cache, under a hash of its sources.

APPS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/lib/common.sh
source "$APPS/../../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/go.sh
source "$ROOT/scripts/lib/go.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"

# Sets APP_JARS, a class path, and the array JVM.
prepare_jvm() {
  prepare_java
  local jars
  jars=$CACHE/kafka-apps-$(cache_key <"$APPS/pom.xml")
  cached "$jars" fetch_jars "$APPS/pom.xml"
  APP_JARS="$jars/*"
  JVM=("$JAVA" -Xmx300M -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
    -Dorg.slf4j.simpleLogger.defaultLogLevel="${LOG_LEVEL:-warn}"
    -Dorg.slf4j.simpleLogger.showDateTime=true
    -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS)
}

build_streams_app() {
  say "Building the Streams application"
  "${JAVA}c" -proc:none -Xlint:all,-path -Werror -cp "$APP_JARS" -d "$1" "$APPS"/streams/*.java
}

build_franz_go_pipeline() {
  say "Building the franz-go pipeline"
  (cd "$APPS/franz-go" && go build -buildvcs=false -o "$1/pipeline" .)
}

# prepare_app NAME: sets the array APP to the command that runs it.
# shellcheck disable=SC2034 # The caller reads APP.
prepare_app() {
  local built
  case $1 in
    streams)
      prepare_jvm
      built=$CACHE/streams-app-$(cat "$APPS"/streams/*.java - <<<"$APP_JARS" | cache_key)
      cached "$built" build_streams_app
      APP=("${JVM[@]}" -cp "$built:$APP_JARS" Sales)
      ;;
    connect-distributed)
      prepare_jvm
      APP=("${JVM[@]}" -cp "$APP_JARS" org.apache.kafka.connect.cli.ConnectDistributed)
      ;;
    connect-mirror-maker)
      prepare_jvm
      APP=("${JVM[@]}" -cp "$APP_JARS" org.apache.kafka.connect.mirror.MirrorMaker)
      ;;
    confluent-kafka)
      prepare_python
      APP=(python3 "$APPS/pipeline.py")
      ;;
    franz-go)
      prepare_go
      built=$CACHE/franz-go-pipeline-$(cat "$APPS"/franz-go/{*.go,go.mod,go.sum} | cache_key)
      cached "$built" build_franz_go_pipeline
      APP=("$built/pipeline")
      ;;
    *) die "unknown application: $1" ;;
  esac
}
