# Three replicas and two workers, on your PostgreSQL and your bucket. See docs/scaling.md.
# Put your image and your warehouse below, and then:
#
#     kubectl create secret generic frazil \
#         --from-literal=FRAZIL_CATALOG_DB=postgresql://frazil:PASSWORD@HOST/frazil \
#         --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#     kubectl create secret generic frazil-root \
#         --from-literal=FRAZIL_ROOT_CREDENTIAL=root:$(openssl rand -hex 16)
#     kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: frazil
data:
  FRAZIL_WAREHOUSE: s3://lake/tables
  FRAZIL_S3_REGION: us-east-1
  FRAZIL_LISTEN: 0.0.0.0:8181
  FRAZIL_LOG_FORMAT: json
  FRAZIL_INDEX_CACHE_MB: "8192"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frazil
spec:
  replicas: 3
  selector:
    matchLabels: {app: frazil, role: replica}
  template:
    metadata:
      labels: {app: frazil, role: replica}
    spec:
      # Links would set FRAZIL_* variables from the Service's name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: frazil
          image: frazil:0.3.1
          args: [serve, --no-services]
          envFrom:
            - configMapRef: {name: frazil}
            - secretRef: {name: frazil}
            - secretRef: {name: frazil-root}
          ports:
            - {name: http, containerPort: 8181}
          # It stays alive while the database is away, and is only taken out of the Service.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/lib/frazil}
      volumes:
        - {name: cache, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frazil-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: frazil, role: worker}
  template:
    metadata:
      labels: {app: frazil, role: worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: frazil
          image: frazil:0.3.1
          args: [worker, --workers=4, --job-memory=1GB]
          envFrom:
            - configMapRef: {name: frazil}
            - secretRef: {name: frazil}
          ports:
            - {name: http, containerPort: 8181}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/lib/frazil}
      volumes:
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: frazil
spec:
  selector: {app: frazil, role: replica}
  # A writer then keeps to one replica, whose index is warm.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8181, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: frazil
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: frazil, role: replica}
