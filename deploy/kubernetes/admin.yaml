# Needs a Secret named cronhop-admin, with CRONHOP_DATABASE_URL and CRONHOP_BROKER_URL, and an image of your own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cronhop-admin
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: cronhop-admin}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: admin
          image: registry.example.com/cronhop:0.1.0
          envFrom:
            - secretRef: {name: cronhop-admin}
          env:
            - {name: CRONHOP_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8080}
          # A rollout waits until the new admin really schedules. After that, an outage of the broker or the database
          # is no reason to restart it or to hide its dashboard, so the other probes ask only whether it serves.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 200
          readinessProbe:
            httpGet: {path: /api/v1/openapi.json, port: http}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: http}
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: cronhop-admin
spec:
  selector: {app.kubernetes.io/name: cronhop-admin}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cronhop-admin
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cronhop-admin}
