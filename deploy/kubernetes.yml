# Three nodes, for clients inside the Kubernetes cluster. Set `image` to where you pushed it.
# Nobody logs in, so keep other pods from port 9093, or see docs/security.md.
apiVersion: v1
kind: Service
metadata:
  name: klamm
spec:
  clusterIP: None
  # The nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    app: klamm
  ports:
    - { name: kafka, port: 9092 }
    - { name: controller, port: 9093 }
    - { name: http, port: 9644 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: klamm
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: klamm
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: klamm
spec:
  serviceName: klamm
  replicas: 3
  # A new cluster forms only once all its voters run.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: klamm
  template:
    metadata:
      labels:
        app: klamm
    spec:
      # They would add KLAMM_* and KAFKA_* variables, which klamm reads as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app: klamm
      containers:
        - name: klamm
          image: klamm:0.1.0
          env:
            - name: KLAMM_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: KLAMM_CONTROLLER_QUORUM_VOTERS
              value: 0@klamm-0.klamm:9093,1@klamm-1.klamm:9093,2@klamm-2.klamm:9093
            - name: KLAMM_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KLAMM_ADVERTISED_LISTENERS
              value: PLAINTEXT://klamm-$(KLAMM_NODE_ID).klamm.$(NAMESPACE).svc:9092
            - name: KLAMM_MIN_INSYNC_REPLICAS
              value: "2"
          ports:
            - { name: kafka, containerPort: 9092 }
            - { name: controller, containerPort: 9093 }
            - { name: http, containerPort: 9644 }
          # A new pod counts as ready only once its replicas have caught up, so a rollout or a drain
          # waits for that. Restarting it would not help, so it may take weeks.
          startupProbe:
            httpGet: { path: /insyncz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1000000
          # From then on, a replica that falls behind takes no broker out of service.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The top of a volume holds lost+found.
            - { name: data, mountPath: /var/lib/klamm, subPath: klamm }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
