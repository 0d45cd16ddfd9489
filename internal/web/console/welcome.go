package console

import (
	"net"
	"net/url"
)

// Ingest says how agents reach this process.
type Ingest struct {
	// HTTP and GRPC are the URLs on which it listens for OTLP. Each is empty if it does not.
	HTTP, GRPC string
}

// A connection holds the exporter settings that the welcome page shows.
type connection struct {
	// Endpoint is empty where spans go to collectors whose address is not known here.
	Endpoint, Protocol string
	// GRPC is the OTLP/gRPC URL, if that is served as well as Endpoint.
	GRPC       string
	NeedsToken bool
}

func (v *pageRequest) connection() connection {
	c := connection{Endpoint: v.reachable(v.Ingest.HTTP), Protocol: "http/protobuf", GRPC: v.reachable(v.Ingest.GRPC)}
	c.NeedsToken = v.IngestNeedsToken
	if c.Endpoint == "" && c.GRPC != "" {
		c.Endpoint, c.Protocol, c.GRPC = c.GRPC, "grpc", ""
	}
	return c
}

// reachable returns a listener's URL. If it listens on every interface, the host is the one by which the visitor reached us.
func (v *pageRequest) reachable(listener string) string {
	u, err := url.Parse(listener)
	if err != nil || u.Host == "" {
		return ""
	}
	if u.Hostname() == "" || net.ParseIP(u.Hostname()).IsUnspecified() {
		u.Host = net.JoinHostPort((&url.URL{Host: v.r.Host}).Hostname(), u.Port())
	}
	return u.String()
}
