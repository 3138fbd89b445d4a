# shellcheck shell=bash
# Monitoring Gleaner in the lab: the dashboard, a browser for the dashboard, and Prometheus.

readonly PROMETHEUS=$STATE/prometheus

dashboard_up() {
  campus_require
  gleaner_is_installed || fail "Gleaner is not installed; run 'e2e/lab install'"
  as_root dashboard_provide
  echo "http://127.0.0.1:$((LAB_PORT + 1))/"
}

dashboard_provide() {
  lock "$CAMPUS_LOCK"
  daemon_stop dashboard
  daemon_start dashboard "$STATE/bin/gleaner" --kubeconfig="$ADMIN/kubeconfig" dashboard -A --port=$((LAB_PORT + 1))
  await "the dashboard" dashboard_answers
}

dashboard_answers() {
  daemon_expect dashboard && curl --disable --silent --fail --noproxy '*' --output /dev/null "127.0.0.1:$((LAB_PORT + 1))"
}

# Replaces this process with a ChromeDriver on a free port of the loopback interface.
browser_exec() {
  machine_provide "${BROWSER_PACKAGES[@]}"
  exec chromedriver --port=0
}

# Starts Prometheus with the configuration on standard input and the chart's alerts. Prometheus scrapes as the administrator.
prometheus_up() {
  campus_require
  prepare prometheus
  as_root prometheus_provide
}

prometheus_provide() {
  lock "$CAMPUS_LOCK"
  cache_resolve
  prometheus_remove
  mkdir "$PROMETHEUS"
  cat >"$PROMETHEUS/settings.yaml"
  cp "$CHECKOUT/charts/gleaner/monitoring/alerts.yaml" "$PROMETHEUS/"
  pki_kubeconfig "$PROMETHEUS/kubeconfig" /O=system:masters/CN=lab:prometheus
  control_start prometheus env -C "$PROMETHEUS" "${ENTRY[prometheus]}/bin/prometheus" \
    --config.file=settings.yaml --web.listen-address=127.0.0.1:9090
  await "Prometheus" prometheus_query up
}

# prometheus_query EXPRESSION: prints Prometheus's answer as JSON.
prometheus_query() {
  daemon_expect prometheus >&2 || return
  "${ON_CAMPUS[@]}" curl --disable --silent --show-error --fail-with-body --noproxy '*' --max-time 10 \
    --data-urlencode "query=$1" 127.0.0.1:9090/api/v1/query
}

prometheus_remove() {
  daemon_stop prometheus
  rm -rf --one-file-system "$PROMETHEUS"
}
