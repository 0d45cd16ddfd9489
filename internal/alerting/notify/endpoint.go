package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	requestTimeout = 10 * time.Second
	// maxRetryAfter caps Retry-After, so that a huge value cannot stop deliveries or let a posted alert expire.
	maxRetryAfter = 30 * time.Minute
	// maxAnswer bytes of a response are read, and maxReason bytes of it are shown.
	maxAnswer, maxReason = 16 << 10, 200
	// maxListing bounds a response that is decoded. Alertmanager lists five days of expired silences.
	maxListing = 64 << 20
	// minSecret is the length from which a part of a URL might be a token.
	minSecret = 6
)

// advice says what a status most likely means for the operator.
var advice = map[int]string{
	http.StatusUnauthorized: "check the credentials",
	http.StatusForbidden:    "check the credentials",
	http.StatusNotFound:     "check the URL",
	http.StatusGone:         "check the URL",
}

// An endpoint is an address, and the parts of it that no error may show.
type endpoint struct {
	name    string
	url     *url.URL
	header  http.Header
	secrets []string
}

// A failure is a request that was not accepted.
type failure struct {
	// reason holds no secret.
	reason string
	// refused means that the same request would fail again.
	refused    bool
	retryAfter time.Duration
}

func newClient() *http.Client {
	return &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		Timeout:   requestTimeout,
		// A redirect would carry the message, or lose its body, to a place that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func newEndpoint(name string, u *url.URL) *endpoint {
	e := &endpoint{name: name, url: u, header: http.Header{"User-Agent": {"toolvigil"}}}
	parts := slices.Concat(strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"),
		strings.FieldsFunc(u.RawQuery, func(r rune) bool { return r == '&' || r == '=' }))
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	// Some services put the token in the host name.
	if host := u.Hostname(); net.ParseIP(host) == nil && host != "localhost" {
		parts = append(parts, host)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		e.addSecrets(password, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		parts = append(parts, u.User.Username())
	}
	e.addSecrets(slices.DeleteFunc(parts, func(part string) bool { return len(part) < minSecret })...)
	return e
}

func (e *endpoint) addSecrets(secrets ...string) {
	e.secrets = slices.DeleteFunc(append(e.secrets, secrets...), func(s string) bool { return s == "" })
	// The longest goes first, in case it holds a shorter one.
	slices.SortFunc(e.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// redact makes text from the network fit to show. Servers often echo the request.
func (e *endpoint) redact(text string) string {
	for _, secret := range e.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return show(strings.Join(strings.Fields(text), " "), maxReason)
}

// send makes one attempt, and returns nil if the message was accepted.
func (e *endpoint) send(ctx context.Context, client *http.Client, m *message) *failure {
	method := http.MethodPost
	if m.body == nil {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(m.method, method), cmp.Or(m.url, e.url).String(), bytes.NewReader(m.body))
	if err != nil {
		return e.unreachable(err)
	}
	if m.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(req.Header, e.header)
	maps.Copy(req.Header, m.header)
	resp, err := client.Do(req)
	if err != nil {
		return e.unreachable(err)
	}
	defer resp.Body.Close()
	code := resp.StatusCode
	if code/100 == 2 && m.answer != nil {
		if err := json.NewDecoder(io.LimitReader(resp.Body, maxListing)).Decode(m.answer); err != nil {
			return &failure{reason: "the answer cannot be read: " + e.redact(err.Error())}
		}
	}
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, maxAnswer)) // The status alone decides.
	if code/100 == 2 {
		return nil
	}
	f := &failure{
		reason:     strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))),
		refused:    code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooEarly && code != http.StatusTooManyRequests,
		retryAfter: retryAfter(resp.Header.Get("Retry-After"), time.Now()),
	}
	if code/100 == 3 {
		// The body names the target, which may be as secret as the URL.
		f.reason += " (redirects are not followed: configure the final URL)"
		return f
	}
	if text := e.redact(string(answer)); text != "" {
		f.reason += ": " + text
	}
	if text, ok := advice[code]; ok {
		f.reason += " (" + text + ")"
	}
	return f
}

func (e *endpoint) unreachable(err error) *failure {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The wrapper quotes the URL.
	}
	return &failure{reason: e.redact(err.Error())}
}

// retryAfter reads both forms of the header: seconds, and a date.
func retryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
