package guardcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/toolvigil/toolvigil/internal/app/spool"
	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// exportTime is the minimum timeout of an export request. A shorter OTEL_EXPORTER_OTLP_TIMEOUT, set for the
// agent's small batches, could make a large batch fail for ever.
const exportTime = 10 * time.Second

// collector is the SDK's OTLP client. It adds the ingest token, and tells the spool which errors are final.
// It makes one request at a time.
type collector struct {
	otlptrace.Client
	// address is the collector's host and port, as canonicalAddress returns them.
	address string
	agent   string
	// noToken says why the ingest token is not sent. It is empty if it is.
	noToken string
	// transport carries HTTP requests, and lastStatus is the status of the last, which the SDK's errors do not expose.
	transport  http.RoundTripper
	lastStatus int
}

func otlpSetting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// exportSwitchedOff names the setting that switches export off, if there is one.
func exportSwitchedOff() (string, error) {
	switch kind := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return "OTEL_SDK_DISABLED is true", nil
	case kind == "none":
		return "OTEL_TRACES_EXPORTER is none", nil
	case !strings.Contains(kind, "otlp"):
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER=%s: use otlp or none, since standard output carries the protocol", kind)
	}
	return "", nil
}

func newCollector(ctx context.Context, agent, api string) (*collector, error) {
	if _, err := environ.Secret(environ.IngestToken); err != nil {
		return nil, err
	}
	protocol, endpoint := otlpSetting("PROTOCOL"), otlpSetting("ENDPOINT")
	milliseconds, _ := strconv.Atoi(otlpSetting("TIMEOUT"))
	timeout := max(exportTime, time.Duration(milliseconds)*time.Millisecond)
	c := &collector{agent: agent}
	switch protocol {
	case "grpc":
		c.address = canonicalAddress(cmp.Or(endpoint, "http://localhost:4317"))
		// By default gRPC would wait up to two minutes before it looked for the collector again.
		reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: timeout}
		reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = spool.MaxPause/10, spool.MaxPause
		options := []otlptracegrpc.Option{
			otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{}), otlptracegrpc.WithTimeout(timeout),
			otlptracegrpc.WithDialOption(grpc.WithConnectParams(reconnect), grpc.WithUnaryInterceptor(c.intercept)),
		}
		// The specification's default endpoints are plain HTTP, and the Go exporters' are not.
		if endpoint == "" {
			options = append(options, otlptracegrpc.WithInsecure())
		}
		c.Client = otlptracegrpc.NewClient(options...)
	case "", "http/protobuf", "http/json":
		c.address = canonicalAddress(cmp.Or(endpoint, "http://localhost:4318"))
		files := configtls.Config{
			CAFile: otlpSetting("CERTIFICATE"), CertFile: otlpSetting("CLIENT_CERTIFICATE"), KeyFile: otlpSetting("CLIENT_KEY"),
		}
		secure, err := configtls.ClientConfig{Config: files}.LoadTLSConfig(ctx)
		if err != nil {
			return nil, fmt.Errorf("the certificates in OTEL_EXPORTER_OTLP_*: %w", err)
		}
		c.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
		}
		// A redirect would take the token elsewhere, or turn the POST into a GET that succeeds.
		stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		options := []otlptracehttp.Option{
			otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}),
			otlptracehttp.WithHTTPClient(&http.Client{Transport: c, Timeout: timeout, CheckRedirect: stay}),
		}
		if endpoint == "" {
			options = append(options, otlptracehttp.WithInsecure())
		}
		c.Client = otlptracehttp.NewClient(options...)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL=%s: use http/protobuf or grpc", protocol)
	}
	c.noToken = whyNoToken(c.address, api, otlpSetting("HEADERS"))
	return c, nil
}

// canonicalAddress returns an endpoint's host and port. Spooled spans are filed under it, so that
// they are still sent after the endpoint's path or scheme has been corrected.
func canonicalAddress(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" {
		return endpoint
	}
	host, port := strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	if host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	return net.JoinHostPort(host, port)
}

var authorization = regexp.MustCompile(`(?i)(^|,)\s*authorization\s*=`)

// whyNoToken says why the ingest token must not go to a collector, or returns "". An endpoint with
// OTEL_EXPORTER_OTLP_HEADERS set is often a vendor's, inherited from the agent, and the token would let it forge
// spans.
func whyNoToken(address, api, headers string) string {
	switch {
	case authorization.MatchString(headers):
		return "it was sent the Authorization in OTEL_EXPORTER_OTLP_HEADERS, which takes the place of " + environ.IngestToken
	case headers == "", listen.Loopback(address), api != "" && listen.Host(address) == listen.Host(canonicalAddress(api)):
		return ""
	}
	return environ.IngestToken + " goes with other OTEL_EXPORTER_OTLP_HEADERS only to this machine or the host of --api"
}

// headers reads the token afresh, so that mending its file needs no restart.
func (c *collector) headers() map[string]string {
	headers := map[string]string{record.AgentHeader: url.PathEscape(c.agent)}
	// If the token's file is unreadable, send no token: the collector refuses, and the spans stay in the spool.
	if token, _ := environ.Secret(environ.IngestToken); token != "" && c.noToken == "" {
		headers["Authorization"] = "Bearer " + token
	}
	return headers
}

func (c *collector) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	for name, value := range c.headers() {
		ctx = metadata.AppendToOutgoingContext(ctx, name, value)
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func (c *collector) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range c.headers() {
		request.Header.Set(name, value)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		response.Body.Close()
		return nil, errors.New("the answer is a web page, so that is no collector")
	}
	c.lastStatus = response.StatusCode
	return response, nil
}

// partialSuccess matches the SDK's error for a request that was taken in part. Its type is not exported.
var partialSuccess = regexp.MustCompile(`(?s)^OTLP partial success: .*\((\d+) spans rejected\)$`)

// UploadTraces returns a [spool.Refusal] only if the collector objects to the spans themselves.
// Any other failure, a 404 included, may be cured by a change of settings, so the spans are kept.
func (c *collector) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	c.lastStatus = 0
	failure := c.Client.UploadTraces(ctx, spans)
	if failure == nil {
		return nil
	}
	const maxBytes = 400
	code, err := status.Code(failure), errors.New(safetext.Bound(failure.Error(), maxBytes))
	if match := partialSuccess.FindStringSubmatch(failure.Error()); match != nil {
		rejected, _ := strconv.ParseInt(match[1], 10, 64) // Out of range, it gives the largest number.
		return &spool.Refusal{Err: err, Rejected: &rejected}
	}
	switch answer := c.lastStatus; {
	case answer == http.StatusUnauthorized, answer == http.StatusForbidden, code == codes.Unauthenticated, code == codes.PermissionDenied:
		return fmt.Errorf("%w (%s): %w", spool.ErrUnauthorised, cmp.Or(c.noToken, "set "+environ.IngestToken+" to the server's"), err)
	case answer == http.StatusBadRequest, answer == http.StatusRequestEntityTooLarge, answer == http.StatusUnprocessableEntity,
		code == codes.InvalidArgument, code == codes.ResourceExhausted && strings.Contains(failure.Error(), "larger than max"):
		return &spool.Refusal{Err: err}
	}
	return err
}
