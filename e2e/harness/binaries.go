package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// RepoRoot is the root of the work tree, from any module or directory inside it.
var RepoRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "harness")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("run this from inside the repository: %w", os.ErrNotExist)
})

// Assets is the directory that holds etcd, kube-apiserver and kubectl.
var Assets = sync.OnceValues(func() (string, error) {
	return runInRepo("hack/kubernetes.sh")
})

// Binary returns the path of the program in cmd/name, built once for the run.
// If OXIDE_CCM_BIN names a directory, the program is taken from there instead.
// If OXIDE_CCM_RACE is set, it is built with the race detector, whose report fails the test.
func Binary(t T, name string) string {
	t.Helper()
	path, err := build(name)
	Must(t, err)
	return path
}

var built struct {
	sync.Mutex
	dir string
}

func build(name string) (string, error) {
	if dir := os.Getenv("OXIDE_CCM_BIN"); dir != "" {
		return filepath.Join(dir, name), nil
	}
	built.Lock()
	defer built.Unlock()
	if built.dir == "" {
		dir, err := os.MkdirTemp("", "oxide-ccm-bin-")
		if err != nil {
			return "", err
		}
		built.dir = dir
	}
	path := filepath.Join(built.dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	race := fmt.Sprintf("-race=%t", os.Getenv("OXIDE_CCM_RACE") != "")
	_, err := runInRepo("go", "build", race, "-o", path, "./cmd/"+name)
	return path, err
}

func removeBuilt() error {
	built.Lock()
	defer built.Unlock()
	dir := built.dir
	built.dir = ""
	return os.RemoveAll(dir)
}

func runInRepo(program string, args ...string) (string, error) {
	root, err := RepoRoot()
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
