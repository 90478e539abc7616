package config

import (
	"errors"
	"fmt"
	"strings"
)

// Token is a bearer token, either fixed or read again from a file when that changes.
type Token struct {
	reloading[string]
}

// FixedToken returns a token that never changes.
func FixedToken(text string) (*Token, error) {
	value, err := cleanToken(text)
	if err != nil {
		return nil, err
	}
	return &Token{reloading[string]{value: value}}, nil
}

// TokenFromFile returns a token that is read again when the file changes. The file must hold one now.
func TokenFromFile(path string) (*Token, error) {
	token := &Token{}
	if err := token.load(path, func() (string, error) { return readToken(path) }); err != nil {
		return nil, err
	}
	return token, nil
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
