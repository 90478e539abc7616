package config

import (
	"sync"
	"time"

	"k8s.io/klog/v2"
)

// reloadEvery bounds both how late a rotation is seen and how often the files are read.
const reloadEvery = time.Second

// reloading is a credential that is read again from its files as they change.
type reloading[T comparable] struct {
	// path names it in the log. read is nil for a value that never changes.
	path string
	read func() (T, error)

	mu      sync.Mutex
	value   T
	readAt  time.Time
	failing bool
}

// load reads the first value, which must be a good one.
func (r *reloading[T]) load(path string, read func() (T, error)) (err error) {
	r.path, r.read, r.readAt = path, read, time.Now()
	r.value, err = read()
	return err
}

// Value returns the last good value: a missing, empty or garbled file never replaces it.
func (r *reloading[T]) Value() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.read == nil || time.Since(r.readAt) < reloadEvery {
		return r.value
	}
	value, err := r.read()
	switch {
	case err != nil && !r.failing:
		klog.ErrorS(err, "Keeping the previous credential")
	case err == nil && value != r.value:
		klog.InfoS("Credential file changed", "path", r.path)
		r.value = value
	}
	r.readAt, r.failing = time.Now(), err != nil
	return r.value
}
