//go:build cluster

package testbed

import (
	_ "embed"
	"testing"
	"time"
)

// The images that every node has.
const (
	CCMRepository = "localhost/oxide-ccm"
	CCMTag        = "e2e"
	AgentImage    = "localhost/oxide-example-hook:e2e"
	BackendImage  = "localhost/backend:e2e"
)

//go:embed images.sh
var imagesScript string

func (c *Cluster) buildImages(t *testing.T, source string) {
	t.Helper()
	start := time.Now()
	args := []string{source, c.path("images"), CCMRepository + ":" + CCMTag, BackendImage, AgentImage}
	if c.kubeadm {
		args = append(args, c.path("kubernetes.tar"))
	}
	runScript(t, imagesScript, args...)
	t.Logf("built the Dockerfile in %s", time.Since(start).Round(time.Second))
}
