# Every optional part of the chart at once.
image: {repository: registry.example.com/oxide-ccm, tag: v9, pullPolicy: Always}
imagePullSecrets: [{name: pull}]
credentialsSecret: rack-credentials
config:
  oxide: {maxInFlight: 16, qps: 2.5}
  clusterID: "0123"
  nodes: {region: west, zone: rack-a, externalAddresses: false, outOfServiceTaint: true, trustNames: true, ignoreSelector: site=b}
  nodeInit:
    selector: "!node-role.kubernetes.io/control-plane"
    hook: {url: "https://init.example.com/ready?a=1&b={{2}}", timeout: 5s, retryInterval: 500ms}
    conditions: [example.com/DriverReady]
    taints:
      waitFor: [node.cilium.io/agent-not-ready]
      remove: [example.com/booting]
      add: [{key: example.com/warming, value: "true", effect: NoSchedule}]
    deadline: 1h30m
    onDeadline: release
    gates:
      - name: gpu
        selector: pool=gpu
        conditions: [KernelDeadlock=False]
        hook: {url: "http://{nodeIP}:8480", allowedPrefixes: [example.com/]}
        taints: {keep: [{key: example.com/gpu, effect: NoSchedule}]}
        recheckOnBoot: true
  loadBalancer:
    reservedPorts: {tcp: [22, 30000-32767], udp: []}
    adoptable: ["*-ingress"]
    fenceFailedHolder: true
  firewall: {manage: true}
  routes: {router: pods}
files:
  oxideCA: {secretName: rack-ca}
  hookCA: {secretName: hook, key: tls.crt}
  hookToken: {secretName: hook}
clusterCIDR: 10.244.0.0/16
apiServer: {host: api.example.com}
kind: Deployment
replicas: 3
nodeSelector: {pool: infra}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: example.com/sled, labelSelector: {matchLabels: {team: infra}}}}
leaseName: oxide-ccm
port: 10270
dnsPolicy: ClusterFirstWithHostNet
hostAliases: [{ip: 192.0.2.1, hostnames: [oxide.example.com]}]
resources: {limits: {memory: 1Gi}}
extraArgs: [--logging-format=json]
extraEnv: [{name: GOMEMLIMIT, value: 900MiB}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
extraContainers: [{name: hook, image: example-hook}]
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain, labels: {app.kubernetes.io/name: oxide-ccm}}, data: {text: "{{ $labels.node }}"}}
  - |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: templated, namespace: {{ .Release.Namespace }}}}
commonLabels: {example.com/cluster: "0123", app.kubernetes.io/name: other}
podAnnotations: {example.com/owner: infra}
podLabels: {team: infra}
admissionPolicy: {enabled: true}
monitoring:
  scrapers: [{namespace: monitoring, name: prometheus}]
  labels: {release: prometheus}
  podMonitor: {enabled: true, interval: 15s, relabelings: [{targetLabel: cluster, replacement: a}], metricRelabelings: [{action: labeldrop, regex: le}]}
  prometheusRule: {enabled: true}
  dashboard: {enabled: true}
