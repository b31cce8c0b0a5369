apiVersion: 1

providers:
  - name: klamm
    folder: klamm
    type: file
    options:
      # Grafana fills this in from its environment.
      path: $KLAMM_DASHBOARDS
