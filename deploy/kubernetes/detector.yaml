# Detectors on CUDA nodes, sharing a NATS cluster. docs/deployment.md says which secrets to make.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sparsight-detector
  labels: &labels {app.kubernetes.io/name: sparsight-detector}
spec:
  replicas: 2
  # A rollout cannot count on a spare GPU.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set SPARSIGHT_DETECTOR_* variables of its own.
      enableServiceLinks: false
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: detector
          image: sparsight-detector-cuda
          args:
            - --listen=:7420
            - --metrics-listen=:7421
            - --page-listen=:7422
            - --tls=/run/tls
            - --nats=tls://nats:4222
            - --nats-ca=/run/nats/ca.crt
            - --nats-cert=/run/nats/tls.crt
            - --nats-key=/run/nats/tls.key
            - --nats-user=sparsight
            - --nats-password-file=/run/nats/password
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: metrics, containerPort: 7421}
            - {name: page, containerPort: 7422}
          # The kubelet has no certificate. The port opens once the model and the streams are ready.
          startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 5, failureThreshold: 60}
          readinessProbe: {tcpSocket: {port: grpc}}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: nats, mountPath: /run/nats, readOnly: true}
            - {name: cache, mountPath: /data}
      volumes:
        - {name: tls, secret: {secretName: sparsight-detector-tls, defaultMode: 288}} # 0440
        - {name: nats, secret: {secretName: sparsight-detector-nats, defaultMode: 288}}
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: sparsight-detector
spec:
  # TLS must reach the detector unopened, since it names the caller.
  type: LoadBalancer
  selector: {app.kubernetes.io/name: sparsight-detector}
  # An unfinished upload resumes only on the detector that has its first parts.
  sessionAffinity: ClientIP
  ports: [{name: grpc, port: 7420, targetPort: grpc}, {name: page, port: 7422, targetPort: page}]
---
apiVersion: v1
kind: Service
metadata:
  name: sparsight-detector-metrics
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: sparsight-detector}
  ports: [{name: metrics, port: 7421, targetPort: metrics}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sparsight-detector
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: sparsight-detector}}
