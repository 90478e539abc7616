# Chart values for a gate whose hook is an agent on each Node of the pool.
#
# The agent is cmd/oxide-example-hook. It says ready once the machine's own set-up has made the file
# /run/node-setup/done. A reboot empties /run, so the Node then waits until the set-up has run again.
# Build its image with `make image IMAGE=... IMAGE_FLAGS='--target example-hook'`, and name it below.
config:
  nodeInit:
    gates:
      - name: gpu
        selector: pool=gpu
        hook:
          url: "http://{nodeIP}:8480"
          allowedPrefixes: [example.com/]
        recheckOnBoot: true

extraObjects:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: node-agent, namespace: kube-system}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: node-agent}
      template:
        metadata:
          labels: {app.kubernetes.io/name: node-agent}
        spec:
          nodeSelector: {pool: gpu}
          # It must run while the gate is shut, and before the pod network does.
          hostNetwork: true
          tolerations: [{operator: Exists}]
          priorityClassName: system-node-critical
          automountServiceAccountToken: false
          containers:
            - name: agent
              image: oxide-example-hook:v0.1.0
              args: ["-listen=:8480", -file=/run/node-setup/done, -add-label=example.com/checked=true]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: setup, mountPath: /run/node-setup, readOnly: true}]
          volumes:
            - name: setup
              hostPath: {path: /run/node-setup, type: DirectoryOrCreate}
