package harness

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// Views is an engine's read-only SQL endpoint.
type Views struct {
	Port     int
	Password string
}

// NewViews chooses a port and a password.
func NewViews(t testing.TB) Views {
	return Views{int(netip.MustParseAddrPort(FreeAddr(t)).Port()), rand.Text()}
}

// OpenViews makes the server open its read-only SQL endpoint, from its next start.
func (s *Server) OpenViews() Views {
	v := NewViews(s.t)
	s.Flags, s.Env = append(s.Flags, "--reader-port", fmt.Sprint(v.Port)), append(s.Env, "TOOLVIGIL_READER_PASSWORD="+v.Password)
	return v
}

// Rows runs a query, and returns its lines. Tabs separate the columns, unless it names a format.
func (v Views) Rows(t require.TestingT, sql string) []string {
	header := http.Header{"X-Clickhouse-User": {embedded.Reader}, "X-Clickhouse-Key": {v.Password}}
	status, body, err := Do(http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/?database=%s", v.Port, store.Database), header, []byte(sql))
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, "%s: %.1000s", sql, body)
	return strings.FieldsFunc(string(body), func(r rune) bool { return r == '\n' })
}
