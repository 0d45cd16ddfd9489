package blocking

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

type target = record.Target

func TestStops(t *testing.T) {
	call := Call{Agent: "support", Tool: record.Tool{Server: "mail", Name: "send"}, Digest: "d1", Destinations: []string{"ann@Drop.example"}}
	for _, stops := range []target{
		{Tool: "send"}, {Tool: "mail/send"}, {Tool: "send", Server: "mail"}, {Server: "mail"}, {Digest: "d1"},
		{Destination: "drop.example"}, {Destination: "*.example"}, {Destination: "ann@drop.example"}, {Tool: "send", Agent: "support"},
	} {
		assert.True(t, Stops(stops, call), "%+v", stops)
	}
	for _, spares := range []target{
		{}, {Agent: "support"}, {Tool: "sen"}, {Tool: "chat/send"}, {Tool: "send", Server: "chat"}, {Digest: "d2"},
		{Destination: "op.example"}, {Tool: "send", Agent: "billing"}, {Tool: "send", Destination: "other.example"},
	} {
		assert.False(t, Stops(spares, call), "%+v", spares)
	}
	serverless := Call{Tool: record.Tool{Name: "send"}}
	assert.True(t, Stops(target{Tool: "send", Server: "mail"}, serverless))
	assert.False(t, Stops(target{Server: "mail"}, serverless))
}

func TestUnblockingNamesWhatAPageBlocked(t *testing.T) {
	placed := target{Tool: "lookup", Server: "kb"}
	for _, request := range []target{placed, {Tool: "lookup"}, {Tool: "kb/lookup"}} {
		assert.True(t, Names(request, placed), "%+v", request)
	}
	for _, request := range []target{{}, {Tool: "other"}, {Tool: "lookup", Agent: "support"}} {
		assert.False(t, Names(request, placed), "%+v", request)
	}
}

func TestACommandGivesARealShellTheNameAndNothingElse(t *testing.T) {
	for _, name := range []string{"lookup", "a b,c=d", "--yes", "it's; echo $(echo x) `echo y`", "a\nb\u202e\\", "<!channel> *x* 100%+"} {
		command := Command(target{Tool: name, Server: "kb"}, "incident 1", "http://localhost:4380")
		assert.Regexp(t, `^[A-Za-z0-9_./:@+=,%~' -]+$`, command)
		out, err := exec.CommandContext(t.Context(), "sh", "-c", `toolvigil() { printf '%s\n' "$@"; }; `+command).Output()
		require.NoError(t, err)
		words := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")[1:]
		if words[0] == "--encoded" {
			words = words[1:]
			words[1], err = url.PathUnescape(words[1])
			require.NoError(t, err)
		}
		assert.Equal(t, []string{"--tool", name, "--server", "kb", "--reason", "incident 1", "--yes", "--api", "http://localhost:4380"}, words)
	}
	assert.Empty(t, Command(target{}, "incident 1", ""))
}

func TestRegistryCountsGuards(t *testing.T) {
	var registry Registry
	now, block := time.Now(), record.Block{ID: "b", Target: target{Tool: "t", Agent: "support"}}
	report := func(id, agent string, ago time.Duration, enforcing ...string) {
		registry.Report(Guard{ID: id, Agent: agent}, Coverage{Matched: enforcing}, enforcing, now.Add(-ago))
	}
	report("long gone", "support", 2*forgetAfter)
	report("silent", "support", time.Minute, "b")
	report("behind", "support", 0)
	report("enforcing", "support", 0, "b")
	report("not meant", "billing", 0)
	report("left", "support", 0)
	registry.Leave("left")

	enforcing, _, absent := registry.Count(block, now)
	assert.Equal(t, 1, enforcing)
	require.Len(t, absent, 2)
	assert.Equal(t, []string{"behind", "silent"}, []string{absent[0].ID, absent[1].ID})
}

func TestAGuardCountsOnlyIfTheBlockCouldApplyToIt(t *testing.T) {
	const no, yes, perhaps = "no", "yes", "perhaps"
	crm, kb, b := []string{"crm"}, []string{"crm", "kb"}, []string{"b"}
	for _, c := range []struct {
		target target
		covers Coverage
		want   string
	}{
		{target{Tool: "kb/lookup"}, Coverage{Servers: crm}, no},
		{target{Tool: "lookup", Server: "kb"}, Coverage{Servers: crm}, no},
		{target{Server: "kb"}, Coverage{Servers: crm}, no},
		{target{Server: "kb", Destination: "drop.example"}, Coverage{Servers: crm}, no},
		{target{Tool: "kb/lookup"}, Coverage{Servers: kb}, yes},
		{target{Tool: "kb/lookup", Agent: "another"}, Coverage{Servers: kb}, no},
		{target{Server: "kb"}, Coverage{Servers: kb}, yes},
		{target{Tool: "name/with/slashes"}, Coverage{Servers: crm, Matched: b}, yes},
		{target{Tool: "lookup"}, Coverage{Servers: kb, Matched: b}, yes},
		{target{Tool: "lookup"}, Coverage{Servers: crm, Unmatched: b}, no},
		{target{Tool: "lookup"}, Coverage{Servers: kb}, perhaps},
		{target{Digest: "d"}, Coverage{Servers: kb, Matched: b}, yes},
		{target{Digest: "d"}, Coverage{Servers: kb, Unmatched: b}, no},
		{target{Digest: "d", Server: "kb"}, Coverage{Servers: kb}, perhaps},
		{target{Digest: "d", Server: "kb"}, Coverage{Servers: kb, Unmatched: b}, yes},
		{target{Destination: "drop.example"}, Coverage{}, yes},
		{target{Tool: "kb/lookup"}, Coverage{}, perhaps},
		{target{Server: "kb"}, Coverage{}, perhaps},
	} {
		var registry Registry
		now := time.Now()
		registry.Report(Guard{ID: "prompt"}, c.covers, b, now)
		registry.Report(Guard{ID: "behind"}, c.covers, nil, now)
		enforcing, uncertain, absent := registry.Count(record.Block{ID: "b", Target: c.target}, now)
		want := map[string][]int{no: {0, 0, 0}, yes: {1, 0, 1}, perhaps: {0, 1, 1}}[c.want]
		assert.Equal(t, want, []int{enforcing, uncertain, len(absent)}, "%+v", c)
	}
}
