// Package hook speaks the init hook protocol.
package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	exactjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

const (
	hookAPIVersion  = "init.oxide.computer/v1"
	maxHookCalls    = 512
	idleConnections = 48
	maxReplyBytes   = 64 << 10
	maxMessageRunes = 256
	minRetryAfter   = 100 * time.Millisecond
	maxRetryAfter   = 5 * time.Minute
)

type hookResult string

const (
	resultReady    hookResult = "ready"
	resultNotReady hookResult = "not_ready"
	resultError    hookResult = "error"
)

type hookRequest struct {
	APIVersion string          `json:"apiVersion"`
	Node       corev1.Node     `json:"node"`
	Instance   *oxide.Instance `json:"instance"`
}

type hookReply struct {
	Ready             *bool   `json:"ready"`
	Message           string  `json:"message"`
	RetryAfterSeconds float64 `json:"retryAfterSeconds"`
}

// Answer is the outcome of one call.
type Answer struct {
	Ready   bool
	Message string
	// RetryAfter is zero when the hook named no time.
	RetryAfter time.Duration
	Err        error
}

// Client speaks the init hook protocol.
type Client struct {
	cfg    config.Hook
	client *http.Client
	slots  *semaphore.Weighted
}

func NewClient(cfg config.Hook) *Client {
	if cfg.URL == nil {
		return nil
	}
	transport := oxideapi.NewTransport(cfg.RootCAs, idleConnections)
	client := &http.Client{Transport: transport, Timeout: cfg.Timeout, CheckRedirect: oxideapi.RefuseRedirect}
	return &Client{cfg: cfg, client: client, slots: semaphore.NewWeighted(maxHookCalls)}
}

func (h *Client) Ask(ctx context.Context, node *corev1.Node, instance *oxide.Instance) Answer {
	if err := h.slots.Acquire(ctx, 1); err != nil {
		return Answer{Err: err}
	}
	defer h.slots.Release(1)

	start := time.Now()
	body, err := h.post(ctx, node, instance)
	hookTime.Observe(time.Since(start).Seconds())
	a := Answer{Err: h.plain(err)}
	if err == nil {
		a = parseReply(body)
	}
	result := resultNotReady
	if a.Err != nil {
		result = resultError
	} else if a.Ready {
		result = resultReady
	}
	hookCalls.WithLabelValues(string(result)).Inc()
	return a
}

func (h *Client) post(ctx context.Context, node *corev1.Node, instance *oxide.Instance) ([]byte, error) {
	request := hookRequest{APIVersion: hookAPIVersion, Node: *node, Instance: instance}
	request.Node.APIVersion, request.Node.Kind, request.Node.ManagedFields = "v1", "Node", nil
	payload, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.cfg.URL.String(), bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if h.cfg.Token != nil {
		req.Header.Set("Authorization", "Bearer "+h.cfg.Token.Value())
	}
	resp, err := h.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d %s, not 200", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
}

// plain drops the URL, which may hold a secret, and the client's port, which
// would make each failure a new message and so a new write to the Node.
func (h *Client) plain(err error) error {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("no answer within %v", h.cfg.Timeout)
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}

func parseReply(body []byte) Answer {
	if len(body) > maxReplyBytes {
		return Answer{Err: errors.New("its reply is larger than 64 KiB")}
	}
	var reply hookReply
	if err := exactjson.Unmarshal(body, &reply); err != nil {
		return Answer{Err: fmt.Errorf("its reply is not the JSON expected: %s", kube.OneLine(err.Error(), maxMessageRunes))}
	}
	if reply.Ready == nil {
		return Answer{Err: errors.New(`its reply has no "ready"`)}
	}
	a := Answer{Ready: *reply.Ready, Message: kube.OneLine(reply.Message, maxMessageRunes)}
	if seconds := min(reply.RetryAfterSeconds, maxRetryAfter.Seconds()); seconds > 0 {
		a.RetryAfter = max(minRetryAfter, time.Duration(seconds*float64(time.Second)))
	}
	return a
}

var (
	hookCalls = metrics.CounterBy("oxide_init_hook_requests_total", "Calls to the init hook.", "result", resultReady, resultNotReady, resultError)
	hookTime  = metrics.Histogram("oxide_init_hook_duration_seconds", "Time that the init hook took to answer.", metrics.CallBuckets)
)
