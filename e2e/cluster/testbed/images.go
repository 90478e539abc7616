//go:build cluster

package testbed

import (
	_ "embed"
	"path/filepath"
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

var (
	//go:embed builder.sh
	builderScript string
	//go:embed images.sh
	imagesScript string
)

// BuildImage builds the shipped Dockerfile for a platform such as linux/arm64, and returns the path of its archive.
func BuildImage(t *testing.T, source, platform string) string {
	t.Helper()
	dir := t.TempDir()
	runScript(t, "cross_arch=${3#*/}\n"+builderScript+`build image localhost/oxide-ccm:cross --platform "$3"`, source, dir, platform)
	return filepath.Join(dir, "image.tar")
}

func (c *Cluster) buildImages(t *testing.T, source string) {
	t.Helper()
	start := time.Now()
	args := []string{source, c.path("images"), CCMRepository + ":" + CCMTag, BackendImage, AgentImage}
	if c.kubeadm {
		args = append(args, c.path("kubernetes.tar"))
	}
	t.Setenv("AGNHOST", c.agnhost)
	runScript(t, builderScript+imagesScript, args...)
	t.Logf("built the Dockerfile in %s", time.Since(start).Round(time.Second))
}
