apiVersion: 1

datasources:
  - name: Prometheus
    uid: klamm-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # The scrape interval, from which Grafana chooses the window of each rate.
      timeInterval: 15s
