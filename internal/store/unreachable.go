package store

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// outages are the codes with which one server says that it cannot reach another,
// or cannot work for the moment.
var outages = []int32{
	159, // TIMEOUT_EXCEEDED
	202, // TOO_MANY_SIMULTANEOUS_QUERIES
	209, // SOCKET_TIMEOUT
	210, // NETWORK_ERROR
	241, // MEMORY_LIMIT_EXCEEDED
	242, // TABLE_IS_READ_ONLY
	279, // ALL_CONNECTION_TRIES_FAILED
	517, // CANNOT_ASSIGN_ALTER
	999, // KEEPER_EXCEPTION
}

// Unreachable reports whether an error is a temporary outage, and not a refusal by the server.
func Unreachable(err error) bool {
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return slices.Contains(outages, e.Code)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // That is how crypto/tls reports the peer's refusal.
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded)
}
