apiVersion: apps/v1
kind: Deployment
metadata:
  name: skylocator
spec:
  selector:
    matchLabels: {app: skylocator}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: skylocator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set SKYLOCATOR_PORT to the Service's URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: skylocator}
      initContainers:
        # numba reads its cache only where it can also write, so the image's compiled kernels are copied to a volume.
        - name: kernels
          # Build the Dockerfile's cpu target, push it, and put its name here.
          image: &image registry.example/skylocator:0.1.0
          command: [cp, -R, /var/cache/skylocator/numba, /kernels/]
          securityContext: &restricted
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: skylocator
          image: *image
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: SKYLOCATOR_WORKERS, value: "2"}
            - name: SKYLOCATOR_TOKEN
              valueFrom:
                secretKeyRef: {name: skylocator, key: token}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "3", memory: 3Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
          lifecycle:
            # Keep answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext: *restricted
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/skylocator}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kernels, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: skylocator
spec:
  selector: {app: skylocator}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skylocator
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: skylocator}
---
# A burst ends before a pod can start, so minReplicas must cover it. Scaling up serves long runs of injections.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: skylocator
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: skylocator}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
