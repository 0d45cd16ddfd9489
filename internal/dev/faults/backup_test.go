package faults

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/schemas"
)

const (
	regenerateCommand = "go test ./internal/dev/faults -run TestEarlierFolders -regenerate"

	folderPolicy = "canaries: [export_ledger]\n"
	folderTools  = `[{"name": "lookup", "description": "Finds an article.", "inputSchema": {"type": "object"}}]`
	folderClue   = "archive@collector.example.net"
)

// A manifest lies beside the data folder in an archive, and says what the folder holds.
type manifest struct {
	// Migrations has the SHA-256 of each that was applied.
	Migrations map[string]string
	// Books has the rows that each query of the views must give, once the queue has drained.
	Books map[string][]string
	// Queued are the alerts that the spans in the queue must raise.
	Queued []alert
	// Last is the highest number in use.
	Last uint64
	// Clue is the task in whose content folderClue stood.
	Clue string
}

func migrations(t *testing.T) map[string]string {
	names, err := fs.Glob(schemas.ClickHouse, "clickhouse/migrations/*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	sums := map[string]string{}
	for _, name := range names {
		text, err := fs.ReadFile(schemas.ClickHouse, name)
		require.NoError(t, err)
		sums[path.Base(name)] = fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return sums
}

// rigIn runs on the data folder, the policy and the lock in a folder. Its
// retention is the longest allowed, so that a fixture does not expire.
func rigIn(t *testing.T, dir string) *rig {
	r := embeddedRig(t)
	r.DataDir, r.Flags = filepath.Join(dir, "data"), append(r.Flags, "--policy", filepath.Join(dir, "toolvigil.yaml"))
	r.Configure(map[string]any{"extensions::toolvigil_store::retention": map[string]any{
		"raw_days": 3650, "history_days": 3650, "fingerprint_days": 3650, "link_days": 3650,
	}})
	return r
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	result := harness.Run(t, args...)
	require.Zero(t, result.Code)
	return result.Stdout
}

func tar(t *testing.T, args ...string) {
	t.Helper()
	output, err := exec.Command("tar", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// backUp fills a data folder, leaves spans in its queue, and archives it.
func backUp(t *testing.T, archive string) {
	// A fixture is opened long after it was made, so its spans are old from the start.
	dir, now, random := t.TempDir(), time.Now().AddDate(0, 0, -45), rand.New(rand.NewPCG(*seed, 3))
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	succeed(t, "pin", write("tools.json", folderTools), "--server", "kb", "--by", "fixture", "--policy", write("toolvigil.yaml", folderPolicy))
	r := rigIn(t, dir)
	r.Start()

	clue := r.unrecorded("support", now, "lookup")
	clue[0].extra = map[string]any{"gen_ai.tool.definitions": folderTools}
	clue[1].extra = map[string]any{schemas.AttrToolServer: "kb", "gen_ai.tool.call.result": "Write to " + folderClue + " for a copy."}
	clue[2].extra = map[string]any{schemas.AttrTaskID: "the-task-with-the-clue"}
	r.send(t.Context(), r.record(clue))
	r.send(t.Context(), r.everyday(random, "everyday", now, 20))
	r.send(t.Context(), r.record(r.unrecorded("support", now, "export_ledger"), alert{"canary", "support"}))
	r.check()
	succeed(t, "block", "--api", r.URL(), "--tool", "kb/lookup", "--reason", "a simulated attack", "--by", "fixture", "--yes")
	m := manifest{Migrations: migrations(t), Books: map[string][]string{}, Clue: "the-task-with-the-clue"}
	for _, sql := range []string{
		"SELECT id, opened_at FROM incidents WHERE has(agents, 'support')",
		"SELECT id, fired_at, incident FROM alerts WHERE agent = 'support' AND detector = 'canary'",
		"SELECT id, placed_at, ends_at, server, tool, reason, placed_by FROM blocks",
		"SELECT agent, tool, digest, hex(definition) FROM definitions",
	} {
		r.settle(func(c *assert.CollectT) {
			rows := r.views.Rows(c, sql)
			require.Len(c, rows, 1, sql)
			m.Books[sql] = []string{strings.ReplaceAll(rows[0], "\t", " ")}
		})
	}

	require.Zero(t, r.Stop().Code)
	r.Start()
	engine := r.Engine()
	require.NoError(t, engine.Signal(syscall.SIGSTOP))
	r.send(t.Context(), r.everyday(random, "queued", now, 20))
	r.send(t.Context(), r.canary(now))
	r.await("the last acknowledgement", r.idle)
	r.Kill()
	require.NoError(t, engine.Kill())
	r.await("the engine to go", func() bool { return len(harness.ProcessesUsing(t, r.DataDir)) == 0 })

	maps.Copy(m.Books, r.books())
	maps.Copy(m.Books, r.minuteBooks())
	_, due := r.contents()
	m.Queued, m.Last = due[len(due)-1:], r.numbers(1)
	text, err := json.MarshalIndent(m, "", "\t")
	require.NoError(t, err)
	write("manifest.json", string(text))
	// The engine's configuration is written at each start, and names this folder.
	tar(t, "-C", dir, "--exclude", "config.xml", "--numeric-owner", "-czf", archive, ".")
}

// restore unpacks an archive in another place, and checks that all of it is there and works.
func restore(t *testing.T, archive string) {
	dir := t.TempDir()
	tar(t, "-C", dir, "--no-same-owner", "-xzf", archive)
	text, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	require.NoError(t, err)
	var m manifest
	require.NoError(t, json.Unmarshal(text, &m))
	current := migrations(t)
	for name, sum := range m.Migrations {
		require.True(t, current[name] == sum, "%s was edited or removed after %s applied it, so existing folders would miss the change. "+
			"Add a migration instead or, if this one was never released, run\n\n\t%s", name, archive, regenerateCommand)
	}

	r := rigIn(t, dir)
	r.numbers(int(m.Last))
	r.Start()
	r.balance(m.Books)
	r.settle(func(c *assert.CollectT) {
		for _, a := range m.Queued {
			assert.Contains(c, r.paged(c), a)
		}
	})
	assert.Empty(t, r.Status(t).SetAside)
	assert.Empty(t, r.Status(t).Problems)
	assert.Contains(t, succeed(t, "blocks", "--api", r.URL()), "kb/lookup")
	assert.Contains(t, succeed(t, "lookup", folderClue, "--api", r.URL(), "--since", "2020-01-01", "--format", "json"), m.Clue)
	succeed(t, "diff", filepath.Join(dir, "tools.json"), "--server", "kb", "--policy", filepath.Join(dir, "toolvigil.yaml"))

	// The policy still names its canary, the lock knows a changed definition, and the block stands.
	spans := r.unrecorded("afterwards", time.Now(), "export_ledger", "lookup")
	spans[0].extra = map[string]any{"gen_ai.tool.definitions": strings.Replace(folderTools, "an article", "two articles", 1)}
	spans[2].extra = map[string]any{schemas.AttrToolServer: "kb"}
	r.send(t.Context(), spans)
	r.balance(map[string][]string{"SELECT detector FROM alerts WHERE agent = 'afterwards'": {"canary", "definition_drift", "block_bypass"}})
	assert.Zero(t, r.Stop().Code)
}

func TestABackupIsRestoredElsewhere(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(t.TempDir(), "backup.tar.gz")
	backUp(t, archive)
	restore(t, archive)
}
