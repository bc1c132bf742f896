# Replicas that share one Kafka topic. Each keeps its own volume, for its dead letters and any journal.
# First: kubectl create secret generic deephaven --from-literal=psk=...
apiVersion: v1
kind: ConfigMap
metadata: { name: dh-bridge }
data:
  connector.yaml: |
    deephaven:
      url: grpc://deephaven:10000
      auth: { psk: "${DEEPHAVEN_PSK}" }
    state_dir: /var/lib/dh-bridge/state
    http: { listen: "0.0.0.0:9464" }
    pipelines:
      trades:
        source: { type: kafka, brokers: ["kafka:9092"], group: trades-bridge, topics: [trades] }
        table: { kind: append }
        columns:
          Symbol: { type: string, from: value.symbol }
          Price: { type: double, from: value.price }
---
apiVersion: v1
kind: Service
metadata: { name: dh-bridge }
spec:
  clusterIP: None
  selector: { app: dh-bridge }
  ports: [{ name: http, port: 9464 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: dh-bridge }
spec:
  serviceName: dh-bridge
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: dh-bridge }
  template:
    metadata:
      labels: { app: dh-bridge }
    spec:
      automountServiceAccountToken: false
      # Without the policy, each mount would open the journal's and dead letters' files to the group.
      securityContext: { runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: bridge
          image: deephaven-bridge:0.1.0
          env:
            - name: DEEPHAVEN_PSK
              valueFrom:
                secretKeyRef: { name: deephaven, key: psk }
            # For an MQTT client_id, which must differ between replicas and outlast their restarts.
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports: [{ name: http, containerPort: 9464 }]
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 320Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/dh-bridge }
            - { name: state, mountPath: /var/lib/dh-bridge }
      volumes:
        - name: config
          configMap: { name: dh-bridge }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
