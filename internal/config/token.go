package config

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

// tokenMaxAge bounds both how late a rotation is seen and how often the file is read.
const tokenMaxAge = time.Second

// Token is a bearer token, either fixed or read again from a file when that changes.
type Token struct {
	path string

	mu      sync.Mutex
	value   string
	readAt  time.Time
	failing bool
}

// FixedToken returns a token that never changes.
func FixedToken(text string) (*Token, error) {
	value, err := cleanToken(text)
	if err != nil {
		return nil, err
	}
	return &Token{value: value}, nil
}

// TokenFromFile returns a token that is read again when the file changes. The file must hold one now.
func TokenFromFile(path string) (*Token, error) {
	value, err := readToken(path)
	if err != nil {
		return nil, err
	}
	return &Token{path: path, value: value, readAt: time.Now()}, nil
}

// Value returns the last good token: a missing, empty or garbled file never replaces it.
func (t *Token) Value() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.path == "" || time.Since(t.readAt) < tokenMaxAge {
		return t.value
	}
	value, err := readToken(t.path)
	switch {
	case err != nil && !t.failing:
		klog.ErrorS(err, "Keeping the previous token")
	case err == nil && value != t.value:
		klog.InfoS("Token file changed", "path", t.path)
		t.value = value
	}
	t.readAt, t.failing = time.Now(), err != nil
	return t.value
}

// String keeps the token out of logs.
func (*Token) String() string { return "<token>" }

func readToken(path string) (string, error) {
	text, err := readText(path)
	if err != nil {
		return "", err
	}
	value, err := cleanToken(string(text))
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return value, nil
}

func cleanToken(text string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return "", errors.New("is empty")
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
		return "", errors.New("must hold the token alone: one line of ASCII, with no spaces or quotes")
	}
	return text, nil
}
