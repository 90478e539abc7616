# Rendered from deploy/chart by `make manifest`. Do not edit.
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oxide-ccm
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
---
# Source: oxide-ccm/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: oxide-ccm
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
data:
  cloud.yaml: |
    {}

---
# Source: oxide-ccm/templates/metrics-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oxide-ccm-metrics-reader
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oxide-ccm
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  # The Service finalizer is patched through the status too.
  - apiGroups: [""]
    resources: [nodes/status, services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # To keep an address off a Node where a pod has its port as a hostPort.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Its UID is the default cluster ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oxide-ccm
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oxide-ccm}
subjects:
  - kind: ServiceAccount
    name: oxide-ccm
    namespace: kube-system
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oxide-ccm-leader-election
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
rules:
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["cloud-controller-manager"]
    verbs: [get, update]
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oxide-ccm-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oxide-ccm-node-events
  namespace: default
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
rules:
  # Nodes' events are kept in this namespace. doctor and status read those of refused writes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oxide-ccm-node-events
  namespace: default
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oxide-ccm-node-events}
subjects:
  - kind: ServiceAccount
    name: oxide-ccm
    namespace: kube-system
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oxide-ccm-leader-election
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oxide-ccm-leader-election}
subjects:
  - kind: ServiceAccount
    name: oxide-ccm
    namespace: kube-system
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oxide-ccm-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oxide-ccm-heartbeats}
subjects:
  - kind: ServiceAccount
    name: oxide-ccm
    namespace: kube-system
---
# Source: oxide-ccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oxide-ccm-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: oxide-ccm
    namespace: kube-system

---
# Source: oxide-ccm/templates/workload.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oxide-ccm
  namespace: kube-system
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: oxide-ccm
  minReadySeconds: 5
  # No surge: the old pod holds the host port until it exits.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oxide-ccm
        app.kubernetes.io/version: v0.1.0
      annotations:
        checksum/config: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      serviceAccountName: oxide-ccm
      priorityClassName: system-node-critical
      # The pod network and cluster DNS wait for the CCM, so it cannot use them.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      tolerations:
        # One taint that is not tolerated would keep a new cluster from ever starting.
        - operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oxide-ccm
          image: "oxide-ccm:v0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --cloud-provider=oxide
            - --cloud-config=/etc/oxide-ccm/config/cloud.yaml
            - --secure-port=10258
            - --v=2
            - --leader-elect-resource-name=cloud-controller-manager
          env:
            - name: OXIDE_HOST
              valueFrom:
                secretKeyRef: {name: "oxide-cloud-controller-manager", key: oxide-host}
            - name: OXIDE_PROJECT
              valueFrom:
                secretKeyRef: {name: "oxide-cloud-controller-manager", key: oxide-project}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # For doctor, status and addresses under kubectl exec.
            - name: OXIDE_CLOUD_CONFIG
              value: /etc/oxide-ccm/config/cloud.yaml
            - name: OXIDE_TOKEN_FILE
              value: "/etc/oxide-ccm/credentials/oxide-token"
          ports:
            - {name: https, containerPort: 10258, hostPort: 10258}
          # The port opens only once the Kubernetes API answers, which can take minutes on a new cluster.
          startupProbe:
            httpGet: {host: 127.0.0.1, port: https, path: /healthz, scheme: HTTPS}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: https, path: /healthz, scheme: HTTPS}
            timeoutSeconds: 5
          # A wrong token or project keeps the pod unready, which stops a rollout. It restarts nothing.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: https, path: /readyz, scheme: HTTPS}
            timeoutSeconds: 5
            periodSeconds: 2
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A new cluster's Nodes have no address, so `kubectl logs` cannot show why the pod exited.
          terminationMessagePolicy: FallbackToLogsOnError
          # No subPath anywhere: such a mount never sees a rotated Secret.
          volumeMounts:
            - {name: config, mountPath: /etc/oxide-ccm/config, readOnly: true}
            - {name: credentials, mountPath: /etc/oxide-ccm/credentials, readOnly: true}
      volumes:
        - name: config
          configMap: {name: oxide-ccm}
        - name: credentials
          secret:
            secretName: "oxide-cloud-controller-manager"
            defaultMode: 288 # 0440
            items: [{key: oxide-token, path: oxide-token}]

---
# Source: oxide-ccm/templates/reserved-ports-policy.yaml
# kube-proxy gives a Service's ports on a Node's address to its pods before the CCM can withdraw that
# address. So adding port 22 would take the Node's own SSH, and then cost the Service its other ports.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: oxide-ccm-reserved-ports
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
spec:
  # The CCM checks again, so a fault here must not block Services.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
  matchConditions:
    - name: ours
      expression: >-
        object.spec.type == 'LoadBalancer' &&
        object.spec.?loadBalancerClass.orValue('') in ['', 'oxide.computer/load-balancer']
    # The CCM lists ports for a Node's address, and none for the floating IP beside it.
    - name: has-a-nodes-address
      expression: >-
        [true, false].all(listsPorts,
          oldObject.status.?loadBalancer.?ingress.orValue([]).exists(entry, has(entry.ports) == listsPorts))
  variables:
    - name: after
      expression: >-
        object.spec.ports.map(p,
          p.protocol == 'TCP' && (p.port in [22, 179, 2383, 4240, 5473, 6443, 9345, 10256] ||
            p.port >= 2379 && p.port <= 2381 ||
            p.port >= 9098 && p.port <= 9099 ||
            p.port >= 10248 && p.port <= 10260 ||
            p.port >= 50000 && p.port <= 50001) ||
          p.protocol == 'UDP' && (p.port in [4789, 6081, 8472, 51871] ||
            p.port >= 51820 && p.port <= 51821),
          p.protocol + '/' + string(p.port))
    - name: before
      expression: >-
        oldObject.spec.ports.map(p,
          p.protocol == 'TCP' && (p.port in [22, 179, 2383, 4240, 5473, 6443, 9345, 10256] ||
            p.port >= 2379 && p.port <= 2381 ||
            p.port >= 9098 && p.port <= 9099 ||
            p.port >= 10248 && p.port <= 10260 ||
            p.port >= 50000 && p.port <= 50001) ||
          p.protocol == 'UDP' && (p.port in [4789, 6081, 8472, 51871] ||
            p.port >= 51820 && p.port <= 51821),
          p.protocol + '/' + string(p.port))
    - name: added
      expression: variables.after.filter(port, !(port in variables.before))
  validations:
    - expression: variables.added.size() == 0
      messageExpression: >-
        'Nodes use port ' + variables.added[0] + ' themselves, and this Service has a floating IP, which shares the ports of its Node. ' +
        'Change to an external subnet first: set oxide.computer/subnet-pool in place of any other choice of type, pool or address. ' +
        'That changes the public IP. Add the port once the status shows only the new address.'
---
# Source: oxide-ccm/templates/reserved-ports-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: oxide-ccm-reserved-ports
  labels:
    app.kubernetes.io/name: oxide-ccm
    app.kubernetes.io/version: "v0.1.0"
spec:
  policyName: oxide-ccm-reserved-ports
  validationActions: [Deny]
