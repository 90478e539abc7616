//go:build cluster

package testbed

import (
	"fmt"
	"testing"
)

// startDNS runs CoreDNS beside the control plane. It answers for the cluster's own names, and asks nobody about others.
func (c *Cluster) startDNS(t *testing.T) {
	t.Helper()
	corefile := fmt.Sprintf(`.:53 {
  bind %s
  kubernetes cluster.local {
    kubeconfig %s e2e
  }
}
`, ControlPlaneIP, c.path("admin.kubeconfig"))
	c.Daemon(t, "coredns", "-conf="+c.WriteFile(t, "Corefile", []byte(corefile)))
}
