package catalogue

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// The vectors were computed by a separate implementation, in JavaScript.
func TestPublishedVectors(t *testing.T) {
	type vector struct {
		About, Definition, Instructions, Canonical, Digest string
		Definitions                                        []string
	}
	var vectors struct{ Tools, Refused, Toolsets []vector }
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "schemas", "digest-vectors.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &vectors))
	require.NotZero(t, len(vectors.Tools)*len(vectors.Refused)*len(vectors.Toolsets))

	for _, v := range vectors.Tools {
		form, err := Canonical([]byte(v.Definition))
		require.NoError(t, err, v.About)
		require.Equal(t, v.Canonical, string(form), v.About)
		require.Equal(t, v.Digest, digestOf(t, v.Definition), v.About)
		require.True(t, IsDigest(v.Digest))
	}
	for _, v := range vectors.Refused {
		_, err := Digest([]byte(v.Definition))
		require.Error(t, err, v.About)
	}
	for _, v := range vectors.Toolsets {
		require.Equal(t, v.Digest, serverOf(t, v.Instructions, v.Definitions...).Digest, v.About)
	}
}

func TestReorderedNestedKeysAreNotDrift(t *testing.T) {
	const (
		a = `{"name":"a","inputSchema":{"properties":{"p":{"anyOf":[{"type":"string","minLength":1}]},"q":{}}}}`
		b = `{"inputSchema":{"properties":{"q":{},"p":{"anyOf":[{"minLength":1.0,"type":"string"}]}}},"name":"a"}`
	)
	require.Equal(t, digestOf(t, a), digestOf(t, b))
	require.Zero(t, Compare([]byte(a), []byte(b)))
	require.Empty(t, DiffServer("s", serverOf(t, "", a), serverOf(t, "", b)))
}

func TestOtherDigestsAreNotOurs(t *testing.T) {
	digits := strings.Repeat("a", 64)
	for _, text := range []string{"", digits, "sha256:" + digits, Scheme + "abc", Scheme + digits[:30] + "X" + digits[31:]} {
		require.False(t, IsDigest(text), text)
	}
}

func digestOf(t *testing.T, definition string) string {
	t.Helper()
	digest, err := Digest([]byte(definition))
	require.NoError(t, err)
	return digest
}

func serverOf(t *testing.T, instructions string, definitions ...string) *Server {
	t.Helper()
	list, err := Parse([]byte("[" + strings.Join(definitions, ",") + "]"))
	require.NoError(t, err)
	list.Instructions = &instructions
	server, err := NewServer(list, Origin{})
	require.NoError(t, err)
	return server
}
