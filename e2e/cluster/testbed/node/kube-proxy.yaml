apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
{{- if not .Kubeadm }}
clientConnection: {kubeconfig: "{{ .Dir }}/kube-proxy.kubeconfig"}
{{- end }}
mode: nftables
clusterCIDR: 10.244.0.0/16
oomScoreAdj: 0
# Zero leaves the machine-wide settings alone.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
